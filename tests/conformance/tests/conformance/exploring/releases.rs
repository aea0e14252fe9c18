//! `Explore` with two releases.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use kubewright::{Error, Operator, Outcome, Owned, Pass, Reconciler, Setup};
use kubewright_test::{Cluster, Explore, Result};
use serde_json::json;

use super::{SAMPLE, deployment, message};
use crate::bench::*;

const THERE_AND_BACK: &str = r#"
    {"do": "upgrade"}
    {"do": "roll-back"}
"#;

/// The first has a ServiceAccount. The second has a ConfigMap in its place, a cleanup, a field of the status, other pods
/// and another name.
struct Release {
    accounts: Option<Owned<ServiceAccount>>,
    maps: Option<Owned<ConfigMap>>,
    deployments: Owned<Deployment>,
    status: kubewright::Status<WidgetStatus>,
    bug: &'static str,
}

impl Release {
    async fn clean_up(&self, _: &Widget, _: &Pass<Widget>) -> kubewright::Result<Outcome> {
        Ok(Outcome::done())
    }
}

impl Reconciler for Release {
    type Target = Widget;

    async fn reconcile(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        if let Some(accounts) = &self.accounts {
            if self.bug == "chokes on the status" && widget.status.as_ref().is_some_and(|it| it.note.is_some()) {
                return Err(Error::terminal("an unknown note"));
            }
            accounts
                .apply(pass, from(json!({"metadata": {"name": "account"}})))
                .await?;
        }
        let mut workload = json!(deployment());
        if let Some(maps) = &self.maps {
            workload["spec"]["template"]["spec"]["containers"][0]["image"] = "i:2".into();
            maps.apply(pass, config_map("c", widget.spec.n)).await?;
            self.status.update(pass, |status| status.note = Some("second".into()));
        }
        self.deployments.apply(pass, from(workload)).await?;
        Ok(Outcome::done())
    }
}

fn explorer(cluster: &Cluster, bug: &'static str) -> Explore {
    let operator = || Operator::new("released", DOMAIN).crd::<Widget>();
    let first = move || {
        operator().controller("widget", |setup: &mut Setup<Release>| Release {
            accounts: Some(setup.owns()),
            maps: None,
            deployments: setup.owns(),
            status: setup.status(),
            bug,
        })
    };
    let second = move || {
        operator().controller("widgets", |setup: &mut Setup<Release>| {
            if bug != "drops a handle" {
                setup.retired::<ServiceAccount>();
            }
            Release {
                accounts: None,
                maps: Some(setup.finalizer("dns", Release::clean_up).owns()),
                deployments: setup.owns(),
                status: setup.status(),
                bug,
            }
        })
    };
    Explore::new(cluster, second).earlier_release(first).sample(SAMPLE)
}

#[tokio::test]
async fn a_fault_of_an_upgrade_or_a_rollback_is_found_and_a_correct_pair_passes() -> Result<()> {
    let cluster = Cluster::start().await?;
    let found = message(explorer(&cluster, "drops a handle").replay("").await);
    assert!(
        found.contains("ServiceAccount account is there, and a fresh install does not"),
        "{found}"
    );
    let found = message(explorer(&cluster, "chokes on the status").replay(THERE_AND_BACK).await);
    assert!(found.contains("an unknown note"), "{found}");
    explorer(&cluster, "none").replay(THERE_AND_BACK).await?;
    explorer(&cluster, "none").seeds(0..3).run().await
}
