//! What the `kubewright` crate needs of the server, and authors do not. It is not public API.

use kubewright_internal::description::Webhook;

pub use crate::certificate::managed::ManagedCertificate;
pub use crate::health::Health;
pub use crate::metrics::auth::Authorizer;
pub use crate::metrics::metrics_router;
use crate::webhooks::Webhooks;

/// The entries of the webhook configurations, or what is wrong with the hooks' options.
pub fn describe_webhooks(webhooks: &Webhooks) -> Result<Vec<Webhook>, String> {
    webhooks.describe()
}
