//! What an operator does with the objects of others.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kubewright::{Fields, FieldsOptions, Operator, Outcome, Setup, WatchOptions, Watched};
use kubewright_test::{Result, Running};
use serde_json::{Value, json};

use crate::bench::*;

#[tokio::test]
async fn string_data_takes_no_key_of_anothers_and_is_released() -> Result<()> {
    let bench = Bench::new().await?;
    let theirs: Secret = bench
        .apply(&from(json!({"metadata": {"name": "s"}, "data": {"theirs": "MQ=="}})))
        .await?;
    let declare = |setup: &mut Setup<_>| {
        let secrets = setup.watches_with(WatchOptions::default().whole_objects());
        (setup.fields(WatchOptions::default()), secrets, usual(setup))
    };
    let _operator = bench
        .start(
            declare,
            |(fields, secrets, _): &(Fields<Secret>, Watched<Secret>, _), widget, pass| {
                Box::pin(async move {
                    if let Some((key, secret)) = widget.spec.children.first().zip(secrets.get(pass, "s")?) {
                        fields
                            .apply(pass, &secret, json!({"stringData": {key: "ours"}}))
                            .await?;
                    }
                    Ok(Outcome::done())
                })
            },
        )
        .await?;
    bench.reach("a", json!({"children": ["theirs"]}), "NotOwned").await?;
    bench.reach("a", json!({"children": ["ours"]}), "True").await?;
    assert_eq!(
        bench.get::<Secret>("s").await?.unwrap().data.unwrap()["ours"].0,
        b"ours"
    );
    bench.reach("a", json!({}), "True").await?;
    assert_eq!(bench.get::<Secret>("s").await?.unwrap().data, theirs.data);
    Ok(())
}

#[tokio::test]
async fn a_field_of_the_targets_spec_is_observed_and_one_that_never_settles_is_a_fight() -> Result<()> {
    let bench = Bench::new().await?;
    let declare = |setup: &mut Setup<_>| (setup.target_fields(), usual(setup));
    let _operator = bench
        .start(declare, |(fields, _): &(Fields<Widget>, _), widget, pass| {
            Box::pin(async move {
                let n = if widget.spec.mode == "restless" {
                    widget.spec.n + 1
                } else {
                    1
                };
                fields.apply(pass, widget, json!({"spec": {"n": n}})).await?;
                Ok(Outcome::done())
            })
        })
        .await?;
    for mode in ["calm", "restless"] {
        let yaml =
            format!("{{apiVersion: {DOMAIN}/v1, kind: Widget, metadata: {{name: {mode}}}, spec: {{mode: {mode}}}}}");
        bench.apply_yaml(&yaml).await?;
    }
    bench.wait_for("calm", |widget: &Widget| widget.spec.n == 1).await?;
    bench.wait_ready::<Widget>("calm").await?;
    bench.wait_event("restless", "each pass gives spec.n a new value").await
}

#[tokio::test]
async fn forced_fields_are_taken_and_retained_ones_outlive_the_target() -> Result<()> {
    let bench = Bench::new().await?;
    bench.apply(&config_map("theirs", 1)).await?;
    let declare = |setup: &mut Setup<_>| {
        let options = FieldsOptions::default().force().retain(true);
        (
            setup.fields_with(WatchOptions::default(), options),
            setup.watches(),
            usual(setup),
        )
    };
    let started = bench.start(
        declare,
        |(fields, maps, _): &(Fields<ConfigMap>, Watched<ConfigMap>, _), widget, pass| {
            Box::pin(async move {
                if let Some(map) = maps.get(pass, "theirs")?.filter(|_| widget.spec.n > 0) {
                    fields
                        .apply(pass, &map, json!({"data": {"n": widget.spec.n.to_string()}}))
                        .await?;
                }
                Ok(Outcome::done())
            })
        },
    );
    let _operator = started.await?;
    bench.reach("a", json!({"n": 2}), "True").await?;
    assert_eq!(bench.reach("a", json!({}), "True").await?.metadata.finalizers, None);
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    assert_eq!(bench.get::<ConfigMap>("theirs").await?.unwrap().data.unwrap()["n"], "2");
    Ok(())
}

fn deployment(container: &str) -> Deployment {
    let labels = json!({"app": "web"});
    let main = json!({"name": container, "image": "web:1", "env": [{"name": "THEIRS", "value": "1"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [main]}});
    from(
        json!({"metadata": {"name": "web"}, "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template}}),
    )
}

async fn variables(bench: &Bench) -> Result<Value> {
    let stored = json!(bench.get::<Deployment>("web").await?);
    let all = stored["spec"]["template"]["spec"]["containers"][0]["env"]
        .as_array()
        .unwrap();
    Ok(all
        .iter()
        .map(|it| (it["name"].as_str().unwrap(), it["value"].clone()))
        .collect())
}

/// It gives the first container of the Deployment `web` a variable for each child, with the value `n`.
async fn inject(bench: &Bench, options: FieldsOptions) -> Result<Running> {
    let declare = |setup: &mut Setup<_>| {
        (
            setup.fields_with(WatchOptions::default(), options),
            setup.watches(),
            usual(setup),
        )
    };
    let started = bench.start(
        declare,
        |(fields, workloads, _): &(Fields<Deployment>, Watched<Deployment>, _), widget, pass| {
            Box::pin(async move {
                let web = workloads.get(pass, "web")?.unwrap();
                let name = json!(*web)["spec"]["template"]["spec"]["containers"][0]["name"].take();
                let variable = |name| json!({"name": name, "value": widget.spec.n.to_string()});
                let containers =
                    json!([{"name": name, "env": Value::from_iter(widget.spec.children.iter().map(variable))}]);
                fields
                    .apply(
                        pass,
                        &web,
                        json!({"spec": {"template": {"spec": {"containers": containers}}}}),
                    )
                    .await?;
                Ok(Outcome::done())
            })
        },
    );
    started.await
}

#[tokio::test]
async fn fields_in_a_container_do_not_keep_its_owner_from_renaming_it() -> Result<()> {
    for retain in [false, true] {
        let bench = Bench::new().await?;
        bench.apply(&deployment("old")).await?;
        let operator = inject(&bench, FieldsOptions::default().retain(retain)).await?;
        bench.reach("a", json!({"children": ["A", "B"]}), "True").await?;
        bench.apply(&deployment("new")).await?;
        bench.reach("a", json!({"n": 2, "children": ["A"]}), "True").await?;
        assert_eq!(variables(&bench).await?, json!({"THEIRS": "1", "A": "2"}));
        bench.reach("a", json!({"n": 3, "children": ["B"]}), "True").await?;
        assert_eq!(variables(&bench).await?, json!({"THEIRS": "1", "B": "3"}));
        let sent = writes(&operator, "deployments").len();
        bench
            .reach("a", json!({"n": 3, "children": ["B"], "mode": "again"}), "True")
            .await?;
        bench
            .reach("a", json!({"n": 3, "children": ["THEIRS"]}), "NotOwned")
            .await?;
        assert_eq!(writes(&operator, "deployments").len(), sent);
        bench.delete::<Widget>("a").await?;
        bench.wait_gone::<Widget>("a").await?;
        assert_eq!(variables(&bench).await?.get("B").is_some(), retain);
        assert_eq!(variables(&bench).await?["THEIRS"], "1");
    }
    Ok(())
}

#[tokio::test]
async fn an_edit_removes_anothers_field_is_sent_once_and_stays() -> Result<()> {
    let bench = Bench::new().await?;
    bench.apply(&config_map("theirs", 1)).await?;
    let declare = |setup: &mut Setup<_>| (setup.fields(WatchOptions::default()), setup.watches(), usual(setup));
    let started = bench.start(
        declare,
        |(fields, maps, _): &(Fields<ConfigMap>, Watched<ConfigMap>, _), _, pass| {
            Box::pin(async move {
                let map = maps.get(pass, "theirs")?.unwrap();
                fields
                    .edit(pass, &map, |it| it.data = from(json!({"ours": "1"})))
                    .await?;
                Ok(Outcome::done())
            })
        },
    );
    let operator = started.await?;
    bench.reach("a", json!({}), "True").await?;
    bench.reach("a", json!({"n": 1}), "True").await?;
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    let stored = bench.get::<ConfigMap>("theirs").await?.unwrap();
    assert_eq!(
        (json!(stored.data), stored.metadata.annotations),
        (json!({"ours": "1"}), None)
    );
    assert_eq!(writes(&operator, "configmaps").len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_name_that_is_taken_is_left_alone_until_it_is_free() -> Result<()> {
    let bench = Bench::new().await?;
    let theirs = bench.apply(&config_map("shared", 7)).await?;
    let started = bench.start(usual, |handles: &Usual, _, pass| {
        Box::pin(async move {
            let is_ours = handles
                .maps
                .apply_unless_taken(pass, config_map("shared", 1))
                .await?
                .is_some();
            handles
                .status
                .update(pass, |status| status.note = Some(is_ours.to_string()));
            Ok(Outcome::done())
        })
    });
    let operator = started.await?;
    assert_eq!(
        json!(bench.reach("a", json!({}), "True").await?.status)["note"],
        "false"
    );
    assert_eq!(bench.get::<ConfigMap>("shared").await?, Some(theirs));
    bench.delete::<ConfigMap>("shared").await?;
    bench.wait_until_idle(&operator).await?;
    bench.clock().advance(std::time::Duration::from_secs(60));
    bench
        .wait_for("a", |it: &Widget| json!(it.status)["note"] == "true")
        .await
        .map(drop)
}

#[tokio::test]
async fn a_watch_that_is_turned_off_sends_nothing_and_has_no_objects() -> Result<()> {
    let bench = Bench::new().await?;
    bench
        .apply_yaml("{apiVersion: v1, kind: Secret, metadata: {name: s}}")
        .await?;
    let operator = || -> Operator {
        let declare = |setup: &mut Setup<_>| (setup.watches_with(WatchOptions::default().switchable()), usual(setup));
        bench.scripted(declare, |(secrets, handles): &(Watched<Secret>, Usual), _, pass| {
            Box::pin(async move {
                let seen = (secrets.is_served(pass), secrets.fetch(pass, "s").await?.is_some());
                handles
                    .status
                    .update(pass, |status| status.note = Some(format!("{seen:?}")));
                Ok(Outcome::done())
            })
        })
    };
    let mut off = bench.launch(operator()).flag("--no-watch=secrets").start().await?;
    assert_eq!(
        json!(bench.reach("a", json!({}), "True").await?.status)["note"],
        "(false, false)"
    );
    assert!(off.requests()?.iter().all(|it| it.resource() != "secrets"));
    off.stop().await?;

    let refusal = bench
        .launch(operator())
        .flag("--no-watch=configmaps")
        .start()
        .await
        .err()
        .unwrap();
    assert!(
        format!("{refusal:#}").contains(r#"those that can are ["secrets"]"#),
        "{refusal:#}"
    );
    let _on = bench.launch(operator()).start().await?;
    bench
        .wait_for("a", |it: &Widget| json!(it.status)["note"] == "(true, true)")
        .await
        .map(drop)
}
