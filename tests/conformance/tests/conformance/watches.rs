//! What wakes a pass, and what a pass sees.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Api, PostParams};
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use kubewright::{Error, Outcome, Watched};
use kubewright_test::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::bench::*;

#[tokio::test]
async fn a_relist_of_two_pages_loses_no_edit() -> Result<()> {
    let bench = Bench::new().await?;
    let api = &Api::<Widget>::namespaced(bench.cluster.client(), bench.name());
    let create = async |n| {
        api.create(
            &PostParams::default(),
            &Widget::new(&format!("w{n:03}"), from(json!({"n": 1}))),
        )
        .await
    };
    stream::iter(0..601)
        .map(create)
        .buffer_unordered(8)
        .try_collect::<Vec<_>>()
        .await?;
    let operator = bench
        .start(|_| (), |_, _, _| Box::pin(async { Ok(Outcome::done()) }))
        .await?;
    bench.wait_passes("w600", |seen| seen == [1]).await?;
    bench.faults.hold("widgets");
    bench.set("w000", json!({"n": 2})).await?;
    bench.faults.expire("widgets");
    bench.wait_passes("w000", |seen| seen == [1, 2]).await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(bench.passes("w600"), [1], "a relist wakes only what changed");
    Ok(())
}

#[tokio::test]
async fn a_child_that_is_deleted_while_the_watch_is_expired_comes_back() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench.start(usual, declare_children).await?;
    // The watch reports neither the creation nor the deletion of the second child.
    bench.reach("a", json!({"children": ["seen"]}), "True").await?;
    bench.faults.hold("configmaps");
    bench.reach("b", json!({"children": ["unseen"]}), "True").await?;
    for name in ["seen", "unseen"] {
        bench.delete::<ConfigMap>(name).await?;
    }
    bench.faults.expire("configmaps");
    for name in ["seen", "unseen"] {
        bench.wait_for::<ConfigMap>(name, |_| true).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_pass_sees_earlier_writes_before_any_watch_does() -> Result<()> {
    let bench = Bench::new().await?;
    bench.set("a", json!({})).await?;
    let gate = Gate::new();
    let held = gate.clone();
    let operator = bench
        .start(
            move |setup| (usual(setup), setup.watches::<ConfigMap>(), held),
            |(handles, everything, gate), widget, pass| {
                Box::pin(async move {
                    gate.pass().await;
                    let again = Outcome::done().recheck_after(Duration::ZERO);
                    match widget.status.as_ref().and_then(|status| status.note.as_deref()) {
                        None => {
                            handles.maps.apply(pass, config_map("child", 1)).await?;
                            handles.status.update(pass, |status| status.note = Some("made".into()));
                        }
                        // This pass prunes it.
                        Some("made") => {
                            let seen = handles.maps.list(pass)?.len() == 1 && everything.get(pass, "child")?.is_some();
                            handles
                                .status
                                .update(pass, |status| status.note = Some(format!("seen: {seen}")));
                        }
                        Some(note) => {
                            let gone = handles.maps.list(pass)?.is_empty() && everything.get(pass, "child")?.is_none();
                            handles
                                .status
                                .update(pass, |status| status.note = Some(format!("{note}, gone: {gone}")));
                            return Ok(Outcome::done());
                        }
                    }
                    Ok(again)
                })
            },
        )
        .await?;
    gate.reached().await;
    for resource in ["widgets", "configmaps"] {
        bench.faults.hold(resource);
    }
    for _ in 0..9 {
        gate.let_one_through();
    }
    let done =
        |widget: &Widget| widget.status.as_ref().and_then(|s| s.note.as_deref()) == Some("seen: true, gone: true");
    bench.wait_for("a", done).await?;
    for resource in ["widgets", "configmaps"] {
        bench.faults.resume(resource);
    }
    bench.wait_until_idle(&operator).await?;
    assert_eq!(bench.passes("a").len(), 3, "the late events are our own writes");
    assert_eq!(
        writes(&operator, "configmaps"),
        ["patch configmaps 201", "delete configmaps 200"]
    );
    Ok(())
}

#[tokio::test]
async fn what_a_pass_read_wakes_it_present_or_not_and_only_while_it_reads_it() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench
        .start(
            |setup| (setup.watches::<ConfigMap>(), setup.status()),
            |(maps, _), widget, pass| {
                Box::pin(async move {
                    match widget.spec.mode.as_str() {
                        "fail early" => Err(Error::terminal("before any read")),
                        "list" => maps.list(pass).map(|_| Outcome::done()).map_err(Error::from),
                        name => maps
                            .get(pass, name)?
                            .map(|_| Outcome::done())
                            .ok_or_else(|| Error::terminal("absent")),
                    }
                })
            },
        )
        .await?;
    bench.set("a", json!({"mode": "first"})).await?;
    bench.wait_condition::<Widget>("a", "Stalled", "True").await?;
    bench.apply(&config_map("first", 1)).await?;
    bench.wait_ready::<Widget>("a").await?;

    bench.reach("a", json!({"mode": "fail early", "n": 1}), "False").await?;
    bench.apply(&config_map("first", 2)).await?;
    bench.wait_passes("a", |seen| seen.ends_with(&[1, 1])).await?;

    bench.apply(&config_map("second", 1)).await?;
    bench.reach("a", json!({"mode": "second", "n": 2}), "True").await?;
    bench.reach("lister", json!({"mode": "list"}), "True").await?;
    bench.wait_until_idle(&operator).await?;
    let before = bench.passes("a");
    bench.delete::<ConfigMap>("first").await?;
    bench.wait_passes("lister", |seen| seen.len() == 2).await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(bench.passes("a"), before);
    Ok(())
}

#[tokio::test]
async fn secrets_are_cached_as_metadata_and_fetched_live() -> Result<()> {
    let bench = Bench::new().await?;
    let secret =
        |text: &str| from::<Secret>(json!({"metadata": {"name": "s"}, "stringData": {"k": text.repeat(100_000)}}));
    bench.apply(&secret("a")).await?;
    let operator = bench
        .start(
            |setup| (setup.watches::<Secret>(), setup.status()),
            |(secrets, status), _, pass| {
                Box::pin(async move {
                    assert!(secrets.get(pass, "s").unwrap_err().to_string().contains("use `fetch`"));
                    let data = secrets
                        .fetch(pass, "s")
                        .await?
                        .and_then(|secret| secret.data.clone())
                        .unwrap_or_default();
                    status.update(pass, |status: &mut WidgetStatus| {
                        status.note = Some(data["k"].0.len().to_string())
                    });
                    Ok(Outcome::done())
                })
            },
        )
        .await?;
    bench.reach("a", json!({}), "True").await?;
    bench.apply(&secret("bb")).await?;
    bench
        .wait_for("a", |widget: &Widget| {
            widget.status.as_ref().unwrap().note.as_deref() == Some("200000")
        })
        .await?;
    assert!(operator.metric("kubewright_cache_bytes", &[r#"kind="Secret""#]).await? < 2000.0);
    Ok(())
}

#[tokio::test]
async fn one_namespaces_relist_leaves_the_others_alone_and_an_unwatched_one_is_not_empty() -> Result<()> {
    let bench = Bench::new().await?;
    let other = bench.cluster.sandbox().await?;
    other.apply(&Widget::new("b", WidgetSpec::default())).await?;
    let operator = bench.scripted(
        |setup| (setup.watches::<Widget>(), setup.status()),
        |(widgets, status), widget, pass| {
            Box::pin(async move {
                if widget.spec.mode == "stray" {
                    widgets.get_in(pass, "default", "x")?;
                }
                let mut names: Vec<String> = widgets.list_all(pass)?.iter().map(|widget| widget.name_any()).collect();
                names.sort();
                status.update(pass, |status: &mut WidgetStatus| status.note = Some(names.concat()));
                Ok(Outcome::done())
            })
        },
    );
    let _operator = bench
        .launch(operator)
        .flag(format!("--namespace={}", other.name()))
        .start()
        .await?;
    bench.reach("a", json!({}), "True").await?;
    bench.faults.expire("widgets");
    assert_eq!(
        bench.reach("c", json!({}), "True").await?.status.unwrap().note.unwrap(),
        "abc"
    );
    let stray = bench.reach("a", json!({"mode": "stray"}), "Misconfigured").await?;
    assert!(message(&stray, "Ready").contains("not watched in the namespace default"));
    Ok(())
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "late.example.com", version = "v1", kind = "Latecomer", namespaced)]
struct LatecomerSpec {}

struct Needy(Watched<Latecomer>, kubewright::Status<WidgetStatus>);

impl kubewright::Reconciler for Needy {
    type Target = Widget;

    async fn reconcile(&self, _: &Widget, pass: &kubewright::Pass<Widget>) -> kubewright::Result<Outcome> {
        self.1
            .set_condition(pass, "Needy", self.0.list(pass).is_ok(), "Ran", "");
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn a_missing_crd_holds_only_its_own_controller_until_it_arrives() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench
        .scripted(usual, declare_children)
        .controller("needy", |setup| Needy(setup.watches(), setup.partial_status()));
    let operator = bench.launch(operator).start().await?;
    let widget = bench.reach("a", json!({}), "True").await?;
    assert!(widget.status.unwrap().standard.condition("Needy").is_none());
    assert_eq!(
        operator.metric("kubewright_caches_unsynced", &["Latecomer"]).await?,
        1.0
    );
    bench.cluster.install_crds([Latecomer::crd()]).await?;
    bench.wait_condition::<Widget>("a", "Needy", "True").await?;
    bench.wait_ready::<Widget>("a").await.map(drop)
}

#[tokio::test]
async fn a_resync_runs_healthy_objects_again_without_a_write() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench
        .start(|setup| usual(setup.resync(Duration::from_millis(50))), declare_children)
        .await?;
    bench.reach("a", json!({"children": ["c"]}), "True").await?;
    bench.wait_passes("a", |seen| seen.len() > 5).await?;
    assert_eq!(
        operator.requests()?.iter().filter(|request| request.is_write()).count(),
        2
    );
    Ok(())
}

#[tokio::test]
async fn a_target_that_leaves_the_selector_keeps_its_children() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench
        .start(
            |setup| usual(setup.target_options(kubewright::WatchOptions::default().labels("!ignored"))),
            declare_children,
        )
        .await?;
    bench.reach("a", json!({"children": ["c"]}), "True").await?;
    bench
        .patch::<Widget>(
            "a",
            json!({"metadata": {"labels": {"ignored": ""}}, "spec": {"children": []}}),
        )
        .await?;
    bench.reach("later", json!({}), "True").await?;
    assert!(bench.has_map("c").await? && bench.passes("a").len() == 1);
    Ok(())
}

#[tokio::test]
async fn a_large_list_arrives_compressed() -> Result<()> {
    let bench = Bench::new().await?;
    let text = "a line of settings\n".repeat(20_000);
    let large: ConfigMap = from(json!({"metadata": {"name": "large"}, "data": {"text": text}}));
    bench.apply(&large).await?;
    let operator = bench.scripted(
        |setup| (usual(setup), setup.watches::<ConfigMap>()),
        |(usual, maps), _, pass| {
            Box::pin(async move {
                let length = maps.get(pass, "large")?.unwrap().data.as_ref().unwrap()["text"].len();
                usual
                    .status
                    .update(pass, |status| status.note = Some(length.to_string()));
                Ok(Outcome::done())
            })
        },
    );
    let (encodings, mut seen) = tokio::sync::mpsc::unbounded_channel();
    let note_encodings = move |client: kube::Client| {
        let send = move |request| {
            let (client, encodings) = (client.clone(), encodings.clone());
            async move {
                let response = client.send(request).await?;
                response
                    .headers()
                    .get("content-encoding")
                    .map(|it| encodings.send(it.clone()));
                Ok::<_, kube::Error>(response)
            }
        };
        kube::Client::new(tower::service_fn(send), "default")
    };
    let _operator = bench.launch(operator).wrap_client(note_encodings).start().await?;
    let widget = bench.reach("a", json!({}), "True").await?;
    assert_eq!(widget.status.unwrap().note, Some(text.len().to_string()));
    assert_eq!(seen.try_recv()?, "gzip");
    Ok(())
}
