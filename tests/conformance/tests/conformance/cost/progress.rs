//! A status that only reports progress is stored late, and merged.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{CustomResource, CustomResourceExt};
use kubewright::{Outcome, Owned, Pass, Reconciler, Setup, StandardStatus, Status, Watched};
use kubewright_test::{Result, Running};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::bench::*;

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "test.example.com", version = "v1", kind = "Transfer", namespaced)]
#[kube(status = "TransferStatus")]
struct TransferSpec {
    n: u32,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct TransferStatus {
    passes: u32,
    done: u32,
    host: String,
    #[serde(flatten)]
    standard: StandardStatus,
}

/// Reports what the ConfigMap `meter` says.
struct Transfers {
    meters: Watched<ConfigMap>,
    receipts: Owned<ConfigMap>,
    status: Status<TransferStatus>,
    gate: Gate,
}

impl Reconciler for Transfers {
    type Target = Transfer;

    async fn reconcile(&self, transfer: &Transfer, pass: &Pass<Transfer>) -> kubewright::Result<Outcome> {
        let meter = json!(self.meters.get(pass, "meter")?.unwrap().data);
        let says = |key: &str| meter[key].as_str().unwrap_or_default();
        let done: u32 = says("done").parse()?;
        let earlier = transfer.status.as_ref().map_or(0, |it| it.passes);
        self.status.update(pass, |status| {
            (status.passes, status.done) = (earlier + 1, done);
            status.host = says("host").to_owned();
        });
        match says("then") {
            "finish" => return Ok(Outcome::done()),
            "fail" => return Err(kubewright::Error::terminal("it broke")),
            "verify" => return Ok(Outcome::waiting("Verifying", "")),
            "checkpoint" => self.status.checkpoint(pass).await?,
            "call" => tokio::task::yield_now().await,
            "write" => {
                self.receipts.apply(pass, config_map("receipt", earlier)).await?;
                self.gate.pass().await;
            }
            _ => {}
        }
        Ok(Outcome::waiting("Copying", format!("{done} files are done")))
    }
}

struct Scene {
    bench: Bench,
    operator: Running,
    gate: Gate,
}

impl Scene {
    async fn new() -> Result<Self> {
        static INSTALLED: tokio::sync::OnceCell<()> = tokio::sync::OnceCell::const_new();
        let (bench, gate) = (Bench::new().await?, Gate::new());
        INSTALLED
            .get_or_try_init(|| bench.cluster.install_crds([Transfer::crd()]))
            .await?;
        let meter = json!({"metadata": {"name": "meter"}, "data": {"done": "0"}});
        bench.apply::<ConfigMap>(&from(meter)).await?;
        bench.apply(&Transfer::new("a", TransferSpec::default())).await?;
        let new = |setup: &mut Setup<Transfers>| Transfers {
            meters: setup.watches(),
            receipts: setup.owns(),
            status: setup.status(),
            gate: gate.clone(),
        };
        let operator = bench.launch(bench.operator().controller("transfer", new));
        let operator = operator.start().await?;
        bench.wait_condition::<Transfer>("a", "Ready", "Copying").await?;
        Ok(Self { bench, operator, gate })
    }

    async fn report(&self, data: Value) -> Result<()> {
        self.bench.patch::<ConfigMap>("meter", json!({"data": data})).await?;
        self.bench.wait_until_idle(&self.operator).await
    }

    async fn stored(&self) -> Result<TransferStatus> {
        Ok(self.bench.get::<Transfer>("a").await?.unwrap().status.unwrap())
    }

    fn writes(&self) -> usize {
        writes(&self.operator, "transfers/status").len()
    }
}

#[tokio::test]
async fn progress_is_merged_and_each_pass_sees_that_of_the_last() -> Result<()> {
    let scene = Scene::new().await?;
    for done in 1..=10 {
        scene.report(json!({"done": done.to_string()})).await?;
    }
    let is_current = |it: &Transfer| json!(it.status).to_string().contains("10 files are done");
    let status = scene.bench.wait_for("a", is_current).await?.status.unwrap();
    assert_eq!((status.done, status.passes), (10, 11));
    assert!(scene.writes() <= 5, "{} writes", scene.writes());
    Ok(())
}

#[tokio::test]
async fn all_else_is_stored_by_its_own_pass() -> Result<()> {
    let scene = Scene::new().await?;
    let changes = [
        json!({"host": "b"}),
        json!({"then": "call"}),
        json!({"then": "checkpoint"}),
        json!({"then": "verify"}),
        json!({"then": "fail"}),
        json!({"then": "fail"}),
        json!({"then": "finish"}),
        json!({"then": "finish"}),
    ];
    for (done, mut change) in (1..).zip(changes) {
        change["done"] = u32::to_string(&done).into();
        scene.report(change.clone()).await?;
        assert_eq!(scene.stored().await?.done, done, "{change}");
    }
    scene.report(json!({"then": null})).await?;
    scene.report(json!({"done": "20"})).await?;
    scene.bench.patch::<Transfer>("a", json!({"spec": {"n": 1}})).await?;
    scene.bench.wait_until_idle(&scene.operator).await?;
    let status = scene.stored().await?;
    assert_eq!((status.done, status.standard.observed_generation()), (20, Some(2)));
    Ok(())
}

#[tokio::test]
async fn progress_is_stored_before_a_pass_acts_on_it_and_at_shutdown() -> Result<()> {
    let mut scene = Scene::new().await?;
    scene.report(json!({"done": "1"})).await?;
    let write = json!({"data": {"then": "write"}});
    scene.bench.patch::<ConfigMap>("meter", write).await?;
    scene.gate.reached().await;
    let receipt = json!(scene.bench.get::<ConfigMap>("receipt").await?);
    assert_eq!(scene.stored().await?.passes.to_string(), receipt["data"]["n"]);
    scene.gate.let_one_through();

    scene.report(json!({"done": "2", "then": null})).await?;
    scene.operator.stop().await?;
    assert_eq!(scene.stored().await?.done, 2);
    Ok(())
}
