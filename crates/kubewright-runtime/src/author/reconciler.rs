use super::{Pass, Target};
use crate::model::{Outcome, Result};

/// The logic of one controller.
///
/// ```
/// use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
/// use kubewright_runtime::{Outcome, Owned, Pass, Reconciler, Result, Setup};
///
/// struct Greeter {
///     config_maps: Owned<ConfigMap>,
/// }
///
/// impl Greeter {
///     fn new(setup: &mut Setup<Self>) -> Self {
///         Self { config_maps: setup.owns() }
///     }
/// }
///
/// impl Reconciler for Greeter {
///     type Target = Namespace;
///
///     async fn reconcile(&self, namespace: &Namespace, pass: &Pass<Namespace>) -> Result<Outcome> {
///         let mut greeting = ConfigMap::default();
///         greeting.metadata.name = Some("greeting".into());
///         greeting.metadata.namespace = namespace.metadata.name.clone();
///         self.config_maps.apply(pass, greeting).await?;
///         Ok(Outcome::done())
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a reconciler",
    note = "add `impl Reconciler for {Self}` with a `Target` type and an `async fn reconcile`"
)]
pub trait Reconciler: Send + Sync + Sized + 'static {
    /// The kind that this controller is responsible for.
    type Target: Target;

    /// Declares what should exist for `target`. It never runs for a terminating object, nor twice at once for one,
    /// except as the object moves between shards.
    ///
    /// It can be cancelled at any `await`, by a timeout, a shutdown or a lost Lease, and runs again later. A blocking
    /// call cannot be cancelled, so move it to [`tokio::task::spawn_blocking`].
    fn reconcile(
        &self,
        target: &Self::Target,
        pass: &Pass<Self::Target>,
    ) -> impl Future<Output = Result<Outcome>> + Send;
}

/// A cleanup or a workflow step: an `async fn` with the signature of `reconcile`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not have the signature of `reconcile`",
    note = "write `async fn cleanup(&self, target: &Target, pass: &Pass<Target>) -> Result<Outcome>` and pass `Self::cleanup`"
)]
pub trait Handler<'a, R: Reconciler>: Send + Sync + 'static {
    #[doc(hidden)]
    fn call(
        &self,
        reconciler: &'a R,
        target: &'a R::Target,
        pass: &'a Pass<R::Target>,
        _: sealed::Seal,
    ) -> futures::future::BoxFuture<'a, Result<Outcome>>;
}

pub(super) mod sealed {
    /// No other crate can name it, so none can implement or call a `Handler`.
    #[allow(unreachable_pub, reason = "it is in a public signature")]
    pub struct Seal;
}

impl<'a, R, F, Fut> Handler<'a, R> for F
where
    R: Reconciler,
    F: Fn(&'a R, &'a R::Target, &'a Pass<R::Target>) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Outcome>> + Send + 'a,
{
    fn call(
        &self,
        reconciler: &'a R,
        target: &'a R::Target,
        pass: &'a Pass<R::Target>,
        _: sealed::Seal,
    ) -> futures::future::BoxFuture<'a, Result<Outcome>> {
        Box::pin(self(reconciler, target, pass))
    }
}
