//! Children in other clusters: runs an agent in the cluster that each Agent names by a kubeconfig Secret.
//!
//! `docs/sites.md` says how to make that Secret. Then `kubectl apply -f examples/fleet/sample.yaml`.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kubewright::kit::SecretName;
use kubewright::prelude::*;
use kubewright::{Manifests, Site};

#[resource(group = "example.com", version = "v1")]
struct AgentSpec {
    /// A Secret in this namespace. The agent goes into the namespace of the same name in that cluster.
    kubeconfig_secret: SecretName,
    greeting: String,
}

#[derive(Handles)]
struct Fleet {
    #[handle(setup.remote_cluster("member"))]
    member: Site,
    #[at(member)]
    namespaces: Watched<Namespace>,
    #[at(member)]
    settings: Owned<ConfigMap>,
    #[at(member)]
    #[handle(setup.manifests(&[("agent.yaml", include_bytes!("agent.yaml"))]))]
    workload: Manifests,
}

impl Reconciler for Fleet {
    type Target = Agent;

    async fn reconcile(&self, agent: &Agent, pass: &Pass<Agent>) -> Result<Outcome> {
        self.member.connect(pass, &agent.spec.kubeconfig_secret).await?;
        let namespace = pass.key().namespace().unwrap_or_default();
        if self.namespaces.get(pass, namespace)?.is_none() {
            return Ok(Outcome::waiting(
                "NoNamespace",
                format!("create the namespace {namespace} in that cluster"),
            ));
        }
        let mut settings = ConfigMap::default();
        settings.metadata.name = Some("agent".to_owned());
        settings.data = Some([("GREETING".to_owned(), agent.spec.greeting.clone())].into());
        self.settings.apply(pass, settings).await?;
        self.workload.apply(pass, self.workload.set()).await
    }
}

fn operator() -> Operator {
    Operator::new("fleet", "example.com")
        .crd::<Agent>()
        .controller("agent", Fleet::new)
}

fn main() -> std::process::ExitCode {
    operator().main()
}

#[cfg(test)]
mod tests;
