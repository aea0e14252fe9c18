//! Children from manifests: installs an add-on's published YAML into the namespace of each Greeter.
//!
//! `cargo xtask dev --example addon`, and then `kubectl apply -f examples/addon/sample.yaml`.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kubewright::prelude::*;
use kubewright::{ManifestOptions, Manifests};

const GREETER: (&str, &[u8]) = ("greeter.yaml", include_bytes!("greeter.yaml"));

#[resource(group = "example.com", version = "v1")]
struct GreeterSpec {
    #[schemars(range(max = 5))]
    replicas: u8,
    /// An image to use in place of the published one, such as a mirror's.
    image: Option<String>,
}

#[derive(Handles)]
struct Installer {
    // The first release had a DaemonSet, which an upgrade has to remove.
    #[handle(setup.manifests_with(&[GREETER], ManifestOptions::default().retired::<DaemonSet>()))]
    addon: Manifests,
}

impl Reconciler for Installer {
    type Target = Greeter;

    async fn reconcile(&self, greeter: &Greeter, pass: &Pass<Greeter>) -> Result<Outcome> {
        let namespace = pass.key().namespace().unwrap_or_default();
        let mut set = self.addon.set();
        set.namespace(namespace).label("example.com/greeter", pass.key().name());
        if let Some(image) = &greeter.spec.image {
            set.image("example.com/greeter", image)?;
        }
        set.edit("greeter", |deployment: &mut Deployment| {
            deployment.spec.get_or_insert_default().replicas = Some(greeter.spec.replicas.into());
        })?;
        // It has no namespace, so each installation needs a name of its own.
        set.edit("greeter", |webhooks: &mut ValidatingWebhookConfiguration| {
            webhooks.metadata.name = Some(format!("greeter-{namespace}"));
        })?;
        self.addon.apply(pass, set).await
    }
}

fn operator() -> Operator {
    Operator::new("addon", "example.com")
        .crd::<Greeter>()
        .controller("greeter", Installer::new)
}

fn main() -> std::process::ExitCode {
    operator().main()
}

#[cfg(test)]
mod tests;
