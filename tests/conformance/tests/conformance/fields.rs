//! `Fields` on a Secret, and on the Target itself.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kubewright::{Fields, FieldsOptions, Outcome, Setup, WatchOptions, Watched};
use kubewright_test::Result;
use serde_json::json;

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
