use futures::future::{BoxFuture, Shared};

/// The listeners come up before the operator has a cluster, so a request that needs one waits for it.
pub(crate) type LateClient = Shared<BoxFuture<'static, kube::Client>>;
