//! Passes on demand: the unit-test harness, and the dry run of `plan`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kubewright::{Error, Operator, Outcome, Pass};
use kubewright_runtime::internal::{OnDemand, OnDemandWrites};
use kubewright_test::{Harness, Result};
use serde_json::json;

use crate::bench::*;

#[tokio::test]
async fn the_harness_runs_the_real_pass() -> Result<()> {
    async fn cleanup<H: Send + Sync + 'static>(
        _: &Script<H>,
        _: &Widget,
        pass: &Pass<Widget>,
    ) -> kubewright::Result<Outcome> {
        pass.event("Cleaned", "up");
        Ok(Outcome::done())
    }
    let operator = script(
        Operator::new("op", DOMAIN),
        |setup| (usual(setup.finalizer("f", cleanup)), setup.watches::<Secret>()),
        |(handles, secrets), widget, pass| {
            Box::pin(async move {
                match secrets.fetch(pass, "key").await? {
                    None => Ok(Outcome::waiting("NoKey", "")),
                    Some(_) if widget.spec.mode == "bad" => Err(Error::terminal("bad mode")),
                    Some(_) => declare_children(handles, widget, pass).await,
                }
            })
        },
    );
    let harness = Harness::new(operator).await?;
    harness.given(&Widget::new("a", from(json!({"children": ["x", "y"], "n": 1}))))?;
    assert_eq!(harness.pass::<Widget>("a").await?.waiting(), Some("NoKey"));
    harness.given_yaml("{apiVersion: v1, kind: Secret, metadata: {name: key}}")?;
    assert_eq!(
        harness
            .pass::<Widget>("a")
            .await?
            .applied::<ConfigMap>("y")
            .unwrap()
            .data
            .unwrap()["n"],
        "1"
    );

    harness.patch::<Widget>("a", json!({"spec": {"children": ["x"], "mode": "bad"}}))?;
    let pass = harness.pass::<Widget>("a").await?;
    assert!(pass.is_stalled() && pass.error() == Some("bad mode") && pass.pruned::<ConfigMap>().is_empty());
    harness.patch::<Widget>("a", json!({"spec": {"mode": ""}}))?;
    assert_eq!(harness.pass::<Widget>("a").await?.pruned::<ConfigMap>(), ["y"]);
    let status = harness.get::<Widget>("a")?.unwrap().status.unwrap().standard;
    assert_eq!(
        (
            status.observed_generation(),
            &*status.condition("Ready").unwrap().status
        ),
        (Some(3), "True")
    );

    harness.given(&config_map("theirs", 0))?;
    harness.patch::<Widget>("a", json!({"spec": {"children": ["theirs"]}}))?;
    assert!(
        harness
            .pass::<Widget>("a")
            .await?
            .error()
            .unwrap()
            .contains("already exists")
    );
    harness.delete::<Widget>("a")?;
    assert_eq!(harness.pass::<Widget>("a").await?.events(), [("Cleaned", "up")]);
    assert!(harness.get::<Widget>("a")?.is_none());
    Ok(())
}

#[tokio::test]
async fn a_dry_run_holds_back_direct_writes_and_shared_state() -> Result<()> {
    let bench = Bench::new().await?;
    bench.apply(&config_map("precious", 0)).await?;
    bench.set("a", json!({})).await?;
    for (opt_in, expected) in [(false, "skipped"), (true, "done")] {
        let mut operator = bench.operator();
        let built = Arc::new(AtomicBool::new(false));
        let flag = built.clone();
        let shared = operator.shared("it", move || std::future::ready(Ok(flag.swap(true, Ordering::Relaxed))));
        let operator = script(
            operator,
            |setup| {
                (
                    opt_in.then(|| setup.allow_plan()).is_some(),
                    setup.direct::<ConfigMap>(["create", "delete"]),
                    shared,
                )
            },
            |(_, maps, shared), widget, pass| {
                Box::pin(async move {
                    let api = maps.namespaced(pass, widget.metadata.namespace.as_ref().unwrap());
                    api.delete("precious", &kube::api::DeleteParams::foreground()).await?;
                    api.create(&Default::default(), &config_map("new", 0)).await?;
                    assert!(pass.is_dry_run() && !*shared.get().await);
                    Ok(Outcome::done())
                })
            },
        );
        let mut passes = OnDemand::start(
            kubewright::internal::into_runtime(operator, &[])?,
            bench.cluster.client(),
            OnDemandWrites::DryRun,
        )?;
        passes.ready().await?;
        let record = passes
            .pass("widget", &kubewright::Key::new(Some(bench.name()), "a"))
            .await
            .unwrap();
        assert_eq!(
            (&*record.result.to_string(), built.load(Ordering::Relaxed)),
            (expected, opt_in),
            "{record:?}"
        );
        assert!(
            bench
                .get::<ConfigMap>("precious")
                .await?
                .unwrap()
                .metadata
                .deletion_timestamp
                .is_none()
                && !bench.has_map("new").await?
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_pass_that_says_it_is_not_ready_is_not_done() -> Result<()> {
    let operator = script(Operator::new("op", DOMAIN), usual, |_, _, _| {
        Box::pin(async { Ok(Outcome::not_ready("Lagging", "a replica is behind")) })
    });
    let harness = Harness::new(operator).await?;
    harness.given(&Widget::new("a", from(json!({}))))?;
    let pass = harness.pass::<Widget>("a").await?;
    assert!(!pass.is_done(), "{pass:?}");
    assert_eq!((pass.not_ready(), pass.waiting()), (Some("Lagging"), None));
    Ok(())
}
