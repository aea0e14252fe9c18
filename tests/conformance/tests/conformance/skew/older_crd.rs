//! An operator that has fields which its CRD lacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::ensure;
use kubewright::{Operator, Outcome, Pass, Reconciler, Setup, StandardStatus, Status};
use kubewright_test::{Cluster, Result, Running, eventually};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{edit_crd, fields, stacks};
use crate::bench::get;

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct StackStatus {
    id: Option<String>,
    #[serde(flatten)]
    standard: StandardStatus,
}

/// It counts the passes that began, and those that got past their checkpoint.
#[derive(Default)]
struct Counts {
    begun: AtomicUsize,
    stored: AtomicUsize,
}

macro_rules! operator {
    ($name:tt, $group:tt) => {
        stacks!($group);

        struct Stacks(Status<StackStatus>, Arc<Counts>);

        impl Reconciler for Stacks {
            type Target = Stack;

            async fn reconcile(&self, stack: &Stack, pass: &Pass<Stack>) -> kubewright::Result<Outcome> {
                self.1.begun.fetch_add(1, SeqCst);
                let id = format!("bucket-{}", stack.spec.zone.as_deref().unwrap_or("1"));
                self.0.update(pass, |status| status.id = Some(id));
                self.0.checkpoint(pass).await?;
                self.1.stored.fetch_add(1, SeqCst);
                Ok(Outcome::done())
            }
        }

        fn operator(counts: &Arc<Counts>) -> Operator {
            let new = |setup: &mut Setup<Stacks>| Stacks(setup.status(), counts.clone());
            Operator::new($name, $group).controller("stack", new)
        }
    };
}

fn without(parent: &'static str, name: &'static str) -> impl Fn(&mut Value) {
    move |version| drop(fields(version, parent).as_object_mut().unwrap().remove(name))
}

fn with(parent: &'static str, name: &'static str) -> impl Fn(&mut Value) {
    move |version| fields(version, parent)[name] = json!({"type": "string", "nullable": true})
}

async fn wait_for_probe(operator: &Running, words: &str) -> Result<()> {
    eventually(async || {
        let answer = get(operator.health_url() + "/readyz?verbose").await?;
        Ok(ensure!(answer.contains(words), "{answer}"))
    })
    .await
}

mod at_the_start {
    use super::*;

    operator!("newer", "newer.example.com");

    #[tokio::test]
    async fn no_pass_runs_until_the_crd_has_the_status_fields() -> Result<()> {
        let cluster = Cluster::shared().await?;
        let (sandbox, counts) = (cluster.sandbox().await?, Arc::default());
        cluster.install_crds([kubewright::crd::<Stack>()?]).await?;
        edit_crd::<Stack>(&cluster, without("status", "id")).await?;
        sandbox.apply(&stack(1)).await?;
        let operator = cluster.run(operator(&counts)).await?;

        let stack = sandbox.wait_condition::<Stack>("s", "Ready", "CrdOutdated").await?;
        let status = stack.status.unwrap().standard;
        let message = &status.condition("Ready").unwrap().message;
        assert!(
            message.contains("v1 lacks status.id") && message.contains("kubectl apply"),
            "{message}"
        );
        wait_for_probe(&operator, &format!("[-]crds failed: {message}")).await?;
        assert_eq!(counts.begun.load(SeqCst), 0);

        edit_crd::<Stack>(&cluster, with("status", "id")).await?;
        assert!(sandbox.wait_ready::<Stack>("s").await?.status.unwrap().id.is_some());
        wait_for_probe(&operator, "readyz check passed").await
    }
}

mod while_it_runs {
    use super::*;

    operator!("downgraded", "downgraded.example.com");

    #[tokio::test]
    async fn a_dropped_checkpoint_fails_and_has_the_spec_compared_too() -> Result<()> {
        let cluster = Cluster::shared().await?;
        let (sandbox, counts) = (cluster.sandbox().await?, Arc::default());
        let operator = cluster.run(operator(&counts).crd::<Stack>()).await?;
        edit_crd::<Stack>(&cluster, without("status", "id")).await?;
        edit_crd::<Stack>(&cluster, without("spec", "zone")).await?;
        sandbox.apply(&stack(1)).await?;
        sandbox.wait_condition::<Stack>("s", "Ready", "CrdOutdated").await?;
        wait_for_probe(&operator, "v1 lacks spec.zone, status.id,").await?;

        edit_crd::<Stack>(&cluster, with("status", "id")).await?;
        wait_for_probe(&operator, "v1 lacks spec.zone, which").await?;
        assert_eq!(counts.stored.load(SeqCst), 0);
        edit_crd::<Stack>(&cluster, with("spec", "zone")).await?;
        // For some seconds, the watch that is open still prunes by the older schema.
        sandbox.patch::<Stack>("s", json!({"spec": {"zone": "west"}})).await?;
        let status = sandbox.wait_ready::<Stack>("s").await?.status.unwrap();
        assert_eq!(status.id.as_deref(), Some("bucket-west"));
        wait_for_probe(&operator, "readyz check passed").await
    }
}
