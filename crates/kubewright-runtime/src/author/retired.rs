use std::marker::PhantomData;

use super::{Pass, Reconciler, Target};
use crate::model::{Outcome, Result};

/// Stands in for a controller that an earlier release had, so that its Targets are still released.
///
/// It declares nothing, so it prunes the children of each kind that its setup names as [`retired`](crate::Setup::retired).
///
/// ```
/// # use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
/// # use kubewright_runtime::{Retired, Runtime};
/// let runtime = Runtime::new("greeter", "example.com").controller("greeting", |setup| {
///     setup.retired::<ConfigMap>().retired_finalizer("dns");
///     Retired::<Namespace>::default()
/// });
/// ```
pub struct Retired<T>(PhantomData<fn(&T)>);

impl<T> Default for Retired<T> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T: Target> Reconciler for Retired<T> {
    type Target = T;

    async fn reconcile(&self, _: &T, _: &Pass<T>) -> Result<Outcome> {
        Ok(Outcome::done())
    }
}
