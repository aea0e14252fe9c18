//! What the `kubewright` crate needs of the server, and authors do not. It is not public API.

use futures::FutureExt;
use kubewright_api::Grant;
use kubewright_internal::description::{Description, Webhook};

pub use crate::certificate::managed::ManagedCertificate;
use crate::conversion::Version;
pub use crate::health::Health;
pub use crate::metrics::auth::Authorizer;
pub use crate::metrics::metrics_router;
use crate::webhooks::Webhooks;

/// The entries of the webhook configurations, or what is wrong with the hooks' options.
pub fn describe_webhooks(webhooks: &Webhooks) -> Result<Vec<Webhook>, String> {
    webhooks.describe()
}

/// Tells the webhooks of a version of one of the operator's kinds. The hub is the one that the others are converted to.
pub fn add_kind<K: Version>(webhooks: &mut Webhooks, is_hub: bool) {
    webhooks.add_kind::<K>(is_hub);
}

/// Adds what follows from the whole CRDs: the entries for `scale` with their rights, and the references.
pub fn complete_description(webhooks: &Webhooks, description: Description) -> Description {
    webhooks.complete(description)
}

/// Lets the webhooks ask the cluster, once there is a client. Returns the most that they could ask for.
pub fn connect_webhooks(
    webhooks: &mut Webhooks,
    domain: &str,
    client: impl Future<Output = kube::Client> + Send + 'static,
) -> Vec<Grant> {
    webhooks.connect(domain, &client.boxed().shared())
}
