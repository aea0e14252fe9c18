//~ expected `Watched<Secret>`
use kubewright::k8s_openapi::api::core::v1::*;
use kubewright::prelude::*;

#[derive(Handles)]
struct Sites {
    #[owned(adopt)] // HERE
    keys: Watched<Secret>,
}

impl Reconciler for Sites {
    type Target = Namespace;

    async fn reconcile(&self, _: &Namespace, _: &Pass<Namespace>) -> Result<Outcome> {
        Ok(Outcome::done())
    }
}
