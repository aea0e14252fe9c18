use std::any::TypeId;
use std::fmt;

use k8s_openapi::ClusterResourceScope;
use kube::Resource;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Request};
use kube::discovery::Scope;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A Rust type for a Kubernetes kind: anything from `k8s-openapi`, or made by `#[derive(CustomResource)]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a Kubernetes kind",
    note = "use a type from `k8s_openapi::api`, or the type that `#[derive(CustomResource)]` generates (not its `Spec`)"
)]
pub trait Kind:
    Resource<DynamicType = (), Scope: 'static> + DeserializeOwned + Serialize + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned + Serialize + Send + Sync + 'static
{
}

/// A kind without its Rust type, so that the cache and the pass loop are compiled once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KindInfo {
    pub(crate) api: ApiResource,
    pub(crate) namespaced: bool,
    /// False for the Targets that no cluster has.
    pub(crate) stored: bool,
}

impl KindInfo {
    pub(crate) fn of<K: Kind>() -> Self {
        let namespaced = TypeId::of::<K::Scope>() != TypeId::of::<ClusterResourceScope>();
        Self { api: ApiResource::erase::<K>(&()), namespaced, stored: true }
    }

    pub(crate) fn dynamic(api: ApiResource, scope: &Scope) -> Self {
        Self { api, namespaced: *scope == Scope::Namespaced, stored: true }
    }

    pub(crate) fn local(kind: &str) -> Self {
        Self { api: ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)), namespaced: false, stored: false }
    }

    /// `Kind.group`, which stays the same across versions.
    pub(crate) fn qualified(&self) -> String {
        qualify(&self.api.kind, &self.api.group)
    }

    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.api.group == group && self.api.kind == kind
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    pub(crate) fn requests(&self, namespace: Option<&str>) -> Request {
        Request::new(DynamicObject::url_path(&self.api, namespace))
    }
}

impl fmt::Display for KindInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.api.kind)
    }
}

/// A kind or resource with its group, as kubectl writes it.
pub(crate) fn qualify(name: &str, group: &str) -> String {
    if group.is_empty() { name.to_owned() } else { [name, ".", group].concat() }
}
