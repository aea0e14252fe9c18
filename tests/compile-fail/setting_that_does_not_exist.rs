//~ no method named `re_sync`
use kubewright::k8s_openapi::api::core::v1::*;
use kubewright::prelude::*;

#[derive(Handles)]
#[setup(re_sync = std::time::Duration::ZERO)] // HERE
struct Sites {}

impl Reconciler for Sites {
    type Target = Namespace;

    async fn reconcile(&self, _: &Namespace, _: &Pass<Namespace>) -> Result<Outcome> {
        Ok(Outcome::done())
    }
}
