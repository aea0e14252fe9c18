//! The steps that are about pods and time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::DeleteParams;
use kubewright::kit::{Component, Evictions, Pods, container};
use kubewright::{Direct, Operator, Outcome, Owned, Setup};
use kubewright_test::{Cluster, Explore, Result};
use serde_json::json;

use crate::bench::*;

const SAMPLE: &str = "{apiVersion: test.example.com/v1, kind: Widget, metadata: {name: a}, spec: {}}";

type Handles = (Owned<StatefulSet>, Pods, Evictions, Direct<Pod>, Usual);

/// A careless one deletes each pod of an old revision by itself. It says in `is_late` that its clock is a day ahead.
fn operator(is_careless: bool, is_late: Arc<AtomicBool>) -> Operator {
    let declare = |setup: &mut Setup<_>| {
        (
            setup.owns(),
            Pods::new(setup, "db"),
            Evictions::new(setup),
            setup.direct(["delete"]),
            usual(setup),
        )
    };
    let base = Operator::new("pods", DOMAIN).crd::<Widget>();
    script(
        base,
        declare,
        move |(sets, pods, evictions, live, _): &Handles, widget, pass| {
            is_late.fetch_or(
                pass.now().duration_since(Timestamp::now()).as_hours() >= 23,
                Ordering::Relaxed,
            );
            Box::pin(async move {
                let part = Component::new(widget, "db");
                let set = sets
                    .apply(pass, part.stateful_set(1, part.pod([container("main", "db:1")]), []))
                    .await?;
                let members = pods.list(pass, &part)?;
                if !is_careless {
                    return evictions
                        .roll(pass, &set, &members, |_| async { Ok(Outcome::done()) })
                        .await;
                }
                let newest = json!(set.object()?)["status"]["updateRevision"].take();
                for old in members
                    .iter()
                    .filter(|it| newest.is_string() && it.revision() != newest.as_str())
                {
                    let api = live.namespaced(pass, pass.key().namespace().unwrap());
                    api.delete(old.name(), &DeleteParams::default()).await?;
                }
                Ok(Outcome::done())
            })
        },
    )
}

#[tokio::test]
async fn only_an_operator_that_stops_a_pod_which_cannot_be_replaced_is_blamed() -> Result<()> {
    let steps = r#"
        {"do":"rollout-restart","object":"StatefulSet a"}
        {"do":"advance-clock","minutes":1500}
        {"do":"refuse-pods","object":"StatefulSet a"}
    "#;
    let is_late = Arc::new(AtomicBool::new(false));
    let cluster = Cluster::start().await?;
    cluster.simulate_pods().await?;
    let explore = |is_careless| {
        let is_late = is_late.clone();
        Explore::new(&cluster, move || operator(is_careless, is_late.clone())).sample(SAMPLE)
    };
    explore(false).replay(steps).await?;
    assert!(is_late.load(Ordering::Relaxed));
    let failure = format!("{:#}", explore(true).replay(steps).await.unwrap_err());
    assert!(failure.contains("Pod a-0 was stopped while"), "{failure}");
    Ok(())
}
