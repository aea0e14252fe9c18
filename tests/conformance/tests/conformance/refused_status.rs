//! A status that the API server refuses in part.

use kube::CustomResource;
use kubewright::{Operator, Outcome, Pass, Reconciler, Setup, StandardStatus, Status};
use kubewright_test::{Cluster, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "refused.example.com",
    version = "v1",
    kind = "Digest",
    namespaced,
    status = "DigestStatus"
)]
#[kube(schema = "disabled", derive = "JsonSchema")]
struct DigestSpec {
    mode: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
struct DigestStatus {
    hash: u64,
    mode: String,
    log: Option<String>,
    #[serde(flatten)]
    standard: StandardStatus,
}

struct Digests(Status<DigestStatus>);

impl Reconciler for Digests {
    type Target = Digest;

    async fn reconcile(&self, digest: &Digest, pass: &Pass<Digest>) -> kubewright::Result<Outcome> {
        let mode = digest.spec.mode.as_str();
        self.0.update(pass, |status| {
            status.mode = mode.to_owned();
            status.hash = if mode == "large hash" { u64::MAX } else { 7 };
            status.log = (mode == "long log").then(|| "a".repeat(2_500_000));
        });
        if mode == "long condition" {
            self.0.set_condition(pass, &"A".repeat(400), true, "Long", "");
        }
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn the_conditions_say_what_was_refused_and_the_other_fields_are_stored() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let sandbox = cluster.sandbox().await?;
    let operator = Operator::new("digests", "refused.example.com")
        .crd::<Digest>()
        .controller("digest", |setup: &mut Setup<Digests>| Digests(setup.status()));
    let _operator = cluster.run(operator).await?;
    for (mode, reason, words, stored_mode, hash) in [
        ("large hash", "StatusRefused", "status.hash", "large hash", 0),
        ("fine", "Reconciled", "", "fine", 7),
        ("long log", "StatusRefused", "larger than max", "fine", 7),
        ("long condition", "StatusRefused", "status.conditions", "fine", 7),
    ] {
        let spec = DigestSpec { mode: mode.to_owned() };
        let generation = sandbox.apply(&Digest::new("a", spec)).await?.metadata.generation;
        let is_seen = |it: &Digest| json!(it.status)["observedGeneration"] == json!(generation);
        let status = sandbox.wait_for("a", is_seen).await?.status.unwrap();
        let ready = status.standard.condition("Ready").unwrap();
        assert!(
            ready.reason == reason && ready.message.contains(words),
            "{mode}: {ready:?}"
        );
        assert_eq!((&*status.mode, status.hash), (stored_mode, hash), "{mode}");
    }
    Ok(())
}
