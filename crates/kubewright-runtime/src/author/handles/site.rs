use kubewright_api::SiteAccess;
use kubewright_internal::references::Lent;

use crate::author::Pass;
use crate::model::{ApiError, ErrorClass, Result, SiteName};
use crate::pass::sites;

/// Somewhere else for handles to work: another cluster, or this one with the rights of a ServiceAccount.
///
/// Each Target says which. Declare the handles inside [`Setup::at`](crate::Setup::at), and [`connect`](Self::connect)
/// before using them in a pass.
///
/// ```
/// # use k8s_openapi::api::core::v1::{ConfigMap, Service};
/// # use kubewright_runtime::*;
/// struct Mirror {
///     member: Site,
///     maps: Owned<ConfigMap>,
/// }
///
/// fn new(setup: &mut Setup<Mirror>) -> Mirror {
///     let member = setup.remote_cluster("member");
///     let maps = setup.at(&member, |setup| setup.owns());
///     Mirror { member, maps }
/// }
///
/// impl Reconciler for Mirror {
///     type Target = Service;
///
///     async fn reconcile(&self, service: &Service, pass: &Pass<Service>) -> Result<Outcome> {
///         self.member.connect(pass, "member-kubeconfig").await?;
///         let mut map = ConfigMap::default();
///         map.metadata.name = service.metadata.name.clone();
///         self.maps.apply(pass, map).await?;
///         Ok(Outcome::done())
///     }
/// }
/// ```
pub struct Site(pub(in crate::author) SiteName);

impl Site {
    /// Makes the site's handles work for the rest of this pass. `name` is that of the kubeconfig's Secret, or of the
    /// ServiceAccount, in the Target's namespace. For a Target that has none it is `namespace/name`. It is a `SecretName`
    /// or a `ServiceAccountName` of the spec, which only those who may use it can write, or a name fixed in your code.
    ///
    /// It never waits for the other cluster. If that cannot be used now, the error ends the pass with nothing pruned,
    /// and the Target is woken when that changes. If a complete pass connects to another cluster than the last one, or
    /// to none, the children in the earlier one are deleted.
    pub async fn connect<T>(&self, pass: &Pass<T>, name: impl SiteAccess) -> Result<()> {
        let (kind, name) = name.named();
        let needed = match self.0.is_remote {
            true => Lent::Secret,
            false => Lent::ServiceAccount,
        };
        // The right that was checked would be to another kind's object of this name.
        if kind.is_some_and(|kind| kind != needed) {
            pass.context.ledger.stop_pruning();
            let problem = format!(
                "{} needs a {needed:?}; give the field the type `{needed:?}Name`",
                self.0
            );
            return Err(ApiError::new(ErrorClass::Misuse, problem).into());
        }
        // Boxing keeps the author's future small.
        Box::pin(sites::connect(&pass.context, &self.0, name)).await
    }
}
