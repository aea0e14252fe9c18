//! A build that lacks a handle, an option, a cleanup or a controller that the last one had.

use k8s_openapi::api::core::v1::{ConfigMap, Service};
use kube::ResourceExt;
use kubewright::{Outcome, Pass, Retired, Setup};
use kubewright_test::Result;
use serde_json::json;

use super::with_maps;
use crate::bench::*;

#[tokio::test]
async fn without_other_namespaces_the_finalizer_and_the_children_there_still_go() -> Result<()> {
    let bench = Bench::new().await?;
    let elsewhere = bench.cluster.sandbox().await?;
    let mut running = bench.launch(with_maps(bench.operator(), "widget", "a")).start().await?;
    for name in ["a-deleted", "a-living"] {
        bench
            .reach(name, json!({"mode": elsewhere.name(), "children": [name]}), "True")
            .await?;
    }
    running.stop().await?;

    bench.delete::<Widget>("a-deleted").await?;
    let launch = bench.launch(bench.scripted(usual, declare_children));
    let _running = launch.flag(format!("--namespace={}", elsewhere.name())).start().await?;
    bench.wait_gone::<Widget>("a-deleted").await?;
    bench
        .wait_for::<Widget>("a-living", |it| it.finalizers().is_empty())
        .await?;
    for name in ["a-deleted", "a-living"] {
        assert!(elsewhere.get::<ConfigMap>(name).await?.is_none(), "{name}");
    }
    Ok(())
}

async fn cleanup<H: Send + Sync + 'static>(_: &Script<H>, _: &Widget, _: &Pass<Widget>) -> kubewright::Result<Outcome> {
    Ok(Outcome::done())
}

#[tokio::test]
async fn an_unknown_cleanup_is_reported_and_what_is_retired_goes() -> Result<()> {
    let bench = Bench::new().await?;
    let declare = |setup: &mut Setup<_>| (usual(setup.finalizer("dns", cleanup)), setup.owns::<Service>());
    let first = bench.scripted(declare, |(usual, services), widget, pass| {
        Box::pin(async move {
            let service = json!({"metadata": {"name": widget.name_any()}, "spec": {"clusterIP": "None"}});
            services.apply(pass, from(service)).await?;
            declare_children(usual, widget, pass).await
        })
    });
    let mut running = bench.launch(first).start().await?;
    for name in ["deleted", "living"] {
        bench.reach(name, json!({"children": [name]}), "True").await?;
    }
    running.stop().await?;

    running = bench.start(usual, declare_children).await?;
    bench.delete::<Widget>("deleted").await?;
    let held = bench
        .wait_condition::<Widget>("deleted", "Ready", "UnknownCleanup")
        .await?;
    assert!(message(&held, "Ready").contains(&held.finalizers()[0]));
    running.stop().await?;

    let declare = |setup: &mut Setup<_>| usual(setup.retired::<Service>().retired_finalizer("dns"));
    running = bench.start(declare, declare_children).await?;
    bench.wait_gone::<Widget>("deleted").await?;
    bench.wait_gone::<Service>("living").await?;
    bench
        .wait_for::<Widget>("living", |it| it.finalizers().is_empty())
        .await?;
    assert!(bench.has_map("living").await?);
    running.stop().await?;

    let last = bench.operator().controller("widget", |setup| {
        setup.retired::<ConfigMap>();
        Retired::<Widget>::default()
    });
    let _running = bench.launch(last).start().await?;
    bench.wait_gone::<ConfigMap>("living").await
}

#[test]
fn what_another_controller_still_has_cannot_be_declared_as_past() {
    let operator = kubewright::Operator::new("op", DOMAIN);
    let operator = script(
        operator,
        |setup| usual(setup.finalizer("dns", cleanup)),
        declare_children,
    );
    let operator = operator.controller("other", |setup| {
        setup.renamed_from("widget");
        Retired::<Widget>::default()
    });
    let operator = operator.controller("third", |setup| {
        setup.retired_finalizer("dns");
        Retired::<Widget>::default()
    });
    let error = kubewright::internal::describe(&operator).unwrap_err().to_string();
    for expected in ["would both take the children of `widget`", "which `widget` adds"] {
        assert!(error.contains(expected), "{error}");
    }
}
