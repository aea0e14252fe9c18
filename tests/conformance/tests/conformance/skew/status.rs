//! A status that a later release has written.

use kubewright::{Operator, Outcome, Pass, Reconciler, Setup, StandardStatus, Status};
use kubewright_test::{Cluster, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{edit_crd, fields, stacks, untyped};

stacks!("rollback.example.com");

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
struct StackStatus {
    step: u8,
    phase: Phase,
    members: Vec<Member>,
    #[serde(flatten)]
    standard: StandardStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
enum Phase {
    Running,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
struct Member {
    name: String,
    up: bool,
}

struct Stacks(Status<StackStatus>);

impl Reconciler for Stacks {
    type Target = Stack;

    async fn reconcile(&self, stack: &Stack, pass: &Pass<Stack>) -> kubewright::Result<Outcome> {
        self.0.update(pass, |status| status.step = stack.spec.step);
        if stack.spec.step == 3 {
            self.0.checkpoint(pass).await?;
            let members = [("c", true), ("b", false)].map(|(name, up)| Member { name: name.into(), up });
            self.0.update(pass, |status| status.members = members.into());
        }
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn what_the_type_lacks_stays_in_lists_variants_and_conditions() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let sandbox = cluster.sandbox().await?;
    cluster.install_crds([kubewright::crd::<Stack>()?]).await?;
    edit_crd::<Stack>(&cluster, |version| {
        fields(version, "status.members.*")["volume"] = json!({"type": "string"});
        fields(version, "status.conditions.*")["severity"] = json!({"type": "string"});
        fields(version, "status")["phase"] = json!({"type": "string"});
    })
    .await?;
    let operator = Operator::new("rollback", "rollback.example.com")
        .controller("stack", |setup: &mut Setup<Stacks>| Stacks(setup.status()));
    let _operator = cluster.run(operator).await?;
    let after_step = async |step| {
        sandbox.apply(&stack(step)).await?;
        sandbox.wait_ready::<Stack>("s").await?;
        Result::<_>::Ok(untyped::<Stack>(&cluster, &sandbox).get("s").await?.data["status"].take())
    };
    let mut later = after_step(1).await?;
    later["members"] = json!([{"name": "a", "up": true, "volume": "A"}, {"name": "b", "up": true, "volume": "B"}]);
    later["phase"] = json!("Hibernating");
    later["conditions"][0]["severity"] = json!("Info");
    sandbox.patch_status::<Stack>("s", json!({"status": later})).await?;

    let status = after_step(2).await?;
    assert_eq!(
        (&status["members"], &status["phase"]),
        (&later["members"], &later["phase"])
    );
    assert_eq!(status["conditions"][0]["severity"], "Info");
    let members = json!([{"name": "c", "up": true}, {"name": "b", "up": false, "volume": "B"}]);
    assert_eq!(after_step(3).await?["members"], members);
    Ok(())
}
