//! A cache is current, or says that it is not.

use std::time::Duration;

use anyhow::ensure;
use futures::StreamExt;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube::{Client, CustomResourceExt, ResourceExt};
use kubewright::Outcome;
use kubewright_test::{Cluster, Result, eventually};
use serde_json::json;
use tokio::sync::watch;

use crate::bench::*;
use crate::signs::{skip, wait_for_metric};

/// Sends each request to the client that `current` holds. A change of that ends the open watches, with no outage.
fn switchable(current: watch::Receiver<Client>) -> Client {
    let service = tower::service_fn(move |request| {
        let mut current = current.clone();
        async move {
            let client = current.borrow_and_update().clone();
            let response = client.send(request).await?;
            let switched = async move { drop(current.changed().await) };
            let pieces = |body: kube::client::Body| body.into_data_stream().take_until(switched);
            Ok::<_, kube::Error>(response.map(|body| StreamBody::new(pieces(body).map(|piece| piece.map(Frame::data)))))
        }
    });
    Client::new(service, "default")
}

/// A new control plane stands for the restored one: it has the same objects at an earlier state, and lower versions.
#[tokio::test]
async fn nothing_is_written_from_a_history_that_the_cluster_has_lost() -> Result<()> {
    let bench = Bench::new().await?;
    let restored = Cluster::start().await?;
    restored.install_crds([Widget::crd()]).await?;
    let there = restored.sandbox().await?;
    let namespace = bench.name();
    let earlier = json!({
        "apiVersion": "test.example.com/v1", "kind": "Widget", "metadata": {"namespace": namespace, "name": "a"},
        "spec": {"n": 1, "children": ["c"]},
    });
    there
        .apply_yaml(&format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}\n---\n{earlier}"
        ))
        .await?;
    let version = |map: ConfigMap| map.resource_version().unwrap().parse::<u64>().unwrap();
    let restored_version = version(there.apply(&config_map("mark", 0)).await?);
    let mut n = 0;
    while version(bench.apply(&config_map("mark", n)).await?) < restored_version + 100 {
        n += 1;
    }

    let gate = Gate::new();
    let held = gate.clone();
    let operator = bench.scripted(usual, move |handles, widget, pass| {
        let held = held.clone();
        Box::pin(async move {
            if widget.spec.mode == "slow" {
                held.pass().await;
                handles.maps.apply(pass, config_map("from-the-lost-history", 0)).await?;
                return Ok(Outcome::done());
            }
            declare_children(handles, widget, pass).await
        })
    });
    let (switch, current) = watch::channel(bench.cluster.client());
    let operator = bench
        .launch(operator)
        .wrap_client(|_| switchable(current))
        .start()
        .await?;
    bench.reach("a", json!({"n": 2, "children": ["c"]}), "True").await?;
    bench.set("a", json!({"mode": "slow"})).await?;
    gate.reached().await;

    switch.send_replace(restored.client());
    let no_child_is_cached = async || {
        Ok(ensure!(
            operator.metric("kubewright_cache_objects", &["ConfigMap"]).await? == 0.0
        ))
    };
    eventually(no_child_is_cached).await?;
    gate.let_one_through();
    there.wait_ready::<Widget>(&format!("{namespace}/a")).await?;
    assert_eq!(
        json!(there.get::<ConfigMap>(&format!("{namespace}/c")).await?)["data"]["n"],
        "1"
    );
    // One child was created in each cluster, so the pass that was under way created none.
    assert_eq!(
        operator.metric("rest_client_requests_total", &["PATCH", "201"]).await?,
        2.0
    );
    Ok(())
}

#[tokio::test]
async fn a_watch_that_has_lost_its_rights_shows_everywhere_until_it_has_them_again() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({}), "True").await?;
    let name = format!("{}-watched", bench.name());
    let mut binding: ClusterRoleBinding = bench.get(&name).await?.unwrap();
    bench.delete::<ClusterRoleBinding>(&name).await?;
    let account = crate::connections::client_from(operator.kubeconfig()).await?;
    let widgets = kube::Api::<Widget>::namespaced(account, bench.name());
    eventually(async || Ok(ensure!(widgets.list(&Default::default()).await.is_err()))).await?;
    skip(Duration::from_secs(80)).await;

    let check = async || get(operator.health_url() + "/readyz/caches").await;
    eventually(async || Ok(ensure!(check().await?.contains("cannot list widgets")))).await?;
    assert_eq!(operator.metric("kubewright_caches_unsynced", &["Widget"]).await?, 1.0);
    let url = format!(
        "{}/debug/explain?kind=Widget&namespace={}&name=a",
        operator.metrics_url(),
        bench.name()
    );
    assert!(get(url).await?.contains("cannot list widgets"));

    binding.metadata = from(json!({"name": name}));
    bench.apply(&binding).await?;
    wait_for_metric(&operator, "kubewright_caches_unsynced", &[], |caches| caches == 0.0).await?;
    assert_eq!(check().await?, "ok");
    bench.reach("a", json!({"n": 1}), "True").await.map(drop)
}

#[tokio::test]
async fn a_mapper_sees_a_secrets_data() -> Result<()> {
    use k8s_openapi::api::core::v1::Secret;
    let bench = Bench::new().await?;
    let target = kubewright::Key::new(Some(bench.name()), "a");
    let if_data_changed = move |old: Option<&Secret>, new: Option<&Secret>| match old.zip(new) {
        Some((old, new)) if old.data != new.data => vec![target.clone()],
        _ => Vec::new(),
    };
    let declare = |setup: &mut kubewright::Setup<_>| usual(setup.wake_on(Default::default(), if_data_changed));
    let _operator = bench.start(declare, declare_children).await?;
    bench.reach("a", json!({}), "True").await?;
    for value in ["1", "2"] {
        bench
            .apply::<Secret>(&from(json!({"metadata": {"name": "s"}, "stringData": {"a": value}})))
            .await?;
    }
    bench.wait_passes("a", |seen| seen.len() == 2).await
}

#[tokio::test]
async fn a_pass_that_waits_for_a_cache_keeps_its_cause() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench.start(usual, declare_children).await?;
    bench.reach("a", json!({"children": ["c"]}), "True").await?;
    bench.wait_until_idle(&operator).await?;
    bench.faults.expire("widgets");
    bench.faults.stall_lists("widgets");
    wait_for_metric(&operator, "kubewright_caches_unsynced", &["Widget"], |it| it == 1.0).await?;

    // The cause decides whether a fight is counted and held back, and whether a refused write is sent again.
    bench.delete::<ConfigMap>("c").await?;
    let next = eventually(async || {
        let next = bench.next_pass(&operator, "a").await?;
        ensure!(next["inSeconds"].is_number(), "{next}");
        Ok(next)
    });
    assert_eq!(next.await?["cause"], format!("child:ConfigMap/{}/c", bench.name()));
    bench.faults.resume("widgets");
    bench.wait_for("c", |_: &ConfigMap| true).await.map(drop)
}
