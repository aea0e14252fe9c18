use std::collections::BTreeSet;

use kube::Resource;

use kubewright_internal::description::{Reach, Rule};

/// One RBAC rule for the operator's ServiceAccount.
///
/// Handles add their own. Write one only for a right that no request of yours shows, such as `bind` on a role.
///
/// ```
/// # use k8s_openapi::api::rbac::v1::ClusterRole;
/// # use kubewright_api::Grant;
/// let bind_view = Grant::of::<ClusterRole>(["bind"]).named(["view"]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant(pub(crate) Rule);

impl Grant {
    /// These verbs on a resource, such as `pods` or `pods/exec`, in the namespaces that the operator watches.
    pub fn new<'a>(group: &str, resource: &str, verbs: impl IntoIterator<Item = &'a str>) -> Self {
        Self(Rule {
            reach: Reach::Watched,
            group: group.to_owned(),
            resource: resource.to_owned(),
            names: BTreeSet::new(),
            verbs: verbs.into_iter().map(str::to_owned).collect(),
            switch: None,
        })
    }

    /// These verbs on the kind `K`, in the namespaces that the operator watches.
    pub fn of<'a, K: Resource<DynamicType = ()>>(verbs: impl IntoIterator<Item = &'a str>) -> Self {
        Self::new(&K::group(&()), &K::plural(&()), verbs)
    }

    /// Limits the rule to objects with these names.
    #[must_use]
    pub fn named(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.names = names.into_iter().map(Into::into).collect();
        self
    }

    /// Grants the rule in the whole cluster, even when the operator is installed for one namespace.
    #[must_use]
    pub fn cluster_wide(mut self) -> Self {
        self.0.reach = Reach::Cluster;
        self
    }

    /// Grants the rule only in the namespace that the operator runs in.
    #[must_use]
    pub fn in_own_namespace(mut self) -> Self {
        self.0.reach = Reach::Own;
        self
    }
}
