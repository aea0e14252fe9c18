//~ is no handle that can be declared from its type alone
//~ #[given]
use kubewright::k8s_openapi::api::core::v1::*;
use kubewright::prelude::*;

#[derive(Handles)]
struct Sites {
    keys: Owned<Secret>,
    region: String, // HERE
}

impl Reconciler for Sites {
    type Target = Namespace;

    async fn reconcile(&self, _: &Namespace, _: &Pass<Namespace>) -> Result<Outcome> {
        Ok(Outcome::done())
    }
}
