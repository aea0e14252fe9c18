//! Many writers of one object.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kubewright::{Fields, Outcome, Owned, Pass, Reconciler, Setup, WatchOptions, Watched};
use kubewright_test::{Result, Running};
use serde_json::json;

use crate::bench::*;

async fn passes(operator: &Running) -> Result<usize> {
    Ok(operator.metric("controller_runtime_reconcile_total", &[]).await? as usize)
}

fn conflicts(operator: &Running, resource: &str) -> usize {
    let writes = writes(operator, resource);
    writes.iter().filter(|it| it.ends_with("409")).count()
}

#[tokio::test]
async fn targets_with_fields_on_one_object_take_turns() -> Result<()> {
    const COUNT: usize = 40;
    let bench = Bench::new().await?;
    bench.apply(&config_map("shared", 0)).await?;
    for n in 0..COUNT {
        bench.set(&format!("w{n}"), json!({})).await?;
    }
    let started = bench.start(
        |setup| (setup.watches(), setup.fields(WatchOptions::default())),
        |(maps, fields): &(Watched<ConfigMap>, Fields<ConfigMap>), widget, pass| {
            Box::pin(async move {
                let shared = maps.get(pass, "shared")?.unwrap();
                fields
                    .apply(pass, &shared, json!({"data": {widget.name_any(): "x"}}))
                    .await?;
                Ok(Outcome::done())
            })
        },
    );
    let operator = started.await?;
    let has_all = |it: &ConfigMap| it.data.as_ref().unwrap().len() == COUNT + 1;
    bench.wait_for("shared", has_all).await?;
    bench.wait_until_idle(&operator).await?;
    let (passes, conflicts) = (passes(&operator).await?, conflicts(&operator, "configmaps"));
    assert!(passes <= 3 * COUNT, "{passes} passes");
    assert!(conflicts <= COUNT / 10, "{conflicts} conflicts");
    Ok(())
}

/// One of many controllers of one kind.
struct Part(String, Owned<ConfigMap>);

impl Part {
    async fn clean_up(&self, _: &Widget, _: &Pass<Widget>) -> kubewright::Result<Outcome> {
        Ok(Outcome::done())
    }
}

impl Reconciler for Part {
    type Target = Widget;

    async fn reconcile(&self, _: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        self.1.apply(pass, config_map(&self.0, 0)).await?;
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn controllers_with_a_finalizer_each_take_turns_and_are_woken_only_for_their_own_children() -> Result<()> {
    const COUNT: usize = 30;
    let bench = Bench::new().await?;
    let operator = (0..COUNT).fold(bench.operator(), |operator, n| {
        let name = format!("part-{n}");
        operator.controller(&name, |setup: &mut Setup<Part>| {
            Part(name.clone(), setup.finalizer(&name, Part::clean_up).owns())
        })
    });
    let operator = bench.launch(operator).start().await?;
    bench.set("a", json!({})).await?;
    bench
        .wait_for("a", |it: &Widget| it.finalizers().len() == COUNT)
        .await?;
    bench.wait_until_idle(&operator).await?;
    let (before, conflicts) = (passes(&operator).await?, conflicts(&operator, "widgets"));
    assert!(before <= 3 * COUNT, "{before} passes");
    assert!(conflicts <= COUNT / 10, "{conflicts} conflicts");

    bench.patch::<ConfigMap>("part-7", json!({"data": {"n": "1"}})).await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(passes(&operator).await?, before + 1);
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await
}
