use std::any::TypeId;
use std::fmt;
use std::sync::Arc;

use k8s_openapi::ClusterResourceScope;
use kube::Resource;
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, Request};
use kube::discovery::Scope;
use kubewright_internal::restarts;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Key, text};

/// A Rust type for a Kubernetes kind: anything from `k8s-openapi`, or made by `#[resource]` or kube's derive.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a Kubernetes kind",
    note = "use a type from `k8s_openapi::api`, or the type that `#[resource]` generates (not its `Spec`)"
)]
pub trait Kind:
    Resource<DynamicType = (), Scope: 'static> + DeserializeOwned + Serialize + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope: 'static> + DeserializeOwned + Serialize + Send + Sync + 'static
{
}

const HOLDERS_OF_DATA: [&str; 6] = [
    "CustomResourceDefinition.apiextensions.k8s.io",
    "Namespace",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "VolumeSnapshot.snapshot.storage.k8s.io",
    "VolumeSnapshotContent.snapshot.storage.k8s.io",
];

/// Kubernetes' own groups that end in `.k8s.io`. Others that do, such as the Gateway API's, come from CRDs.
const BUILT_IN_GROUPS: [&str; 16] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

pub(super) fn is_built_in_group(group: &str) -> bool {
    let is_listed = |it: &str| BUILT_IN_GROUPS.contains(&it);
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(is_listed)
}

/// A kind without its Rust type, so that the cache and the pass loop are compiled once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KindInfo {
    pub(crate) api: ApiResource,
    pub(crate) namespaced: bool,
    /// The kind alone, in a form that is cheap to clone.
    pub(crate) name: Arc<str>,
    /// `Kind.group`, which stays the same across versions.
    pub(crate) qualified: Arc<str>,
    /// `None` at home. The same kind at two sites is two kinds, whose objects have nothing to do with each other.
    pub(crate) site: Option<SiteName>,
}

/// Names one of a controller's sites: a way to objects other than with the operator's own rights in its own cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SiteName {
    pub(crate) name: Arc<str>,
    /// Whether it is another cluster. Otherwise it is this one, with the rights of a ServiceAccount.
    pub(crate) is_remote: bool,
}

impl fmt::Display for SiteName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.is_remote { "cluster" } else { "account" };
        write!(f, "the {what} `{}`", self.name)
    }
}

impl KindInfo {
    fn new(api: ApiResource, namespaced: bool) -> Self {
        Self {
            name: api.kind.as_str().into(),
            qualified: qualify(&api.kind, &api.group).into(),
            api,
            namespaced,
            site: None,
        }
    }

    pub(crate) fn of<K: Kind>() -> Self {
        let namespaced = TypeId::of::<K::Scope>() != TypeId::of::<ClusterResourceScope>();
        Self::new(ApiResource::erase::<K>(&()), namespaced)
    }

    pub(crate) fn dynamic(api: ApiResource, scope: &Scope) -> Self {
        Self::new(api, *scope == Scope::Namespaced)
    }

    /// A made-up kind, for Targets that no cluster stores.
    pub(crate) fn local(kind: &str) -> Self {
        Self::new(ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)), false)
    }

    /// The same kind at a site, or with `None`, at home.
    pub(crate) fn at(self, site: Option<SiteName>) -> Self {
        Self { site, ..self }
    }

    /// Says where its objects are, to follow the name of one. It is empty at home.
    pub(crate) fn site_suffix(&self) -> String {
        match &self.site {
            Some(site) if site.is_remote => format!(" in {site}"),
            Some(site) => format!(" as {site}"),
            None => String::new(),
        }
    }

    /// The resource with its group, as kubectl takes it: `deployments.apps`.
    pub(crate) fn resource(&self) -> String {
        qualify(&self.api.plural, &self.api.group)
    }

    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.api.group == group && self.api.kind == kind
    }

    /// Whether a change to one of its objects can restart pods. Another project's kind may stand for a workload.
    pub(crate) fn may_run_pods(&self) -> bool {
        restarts::may_run_pods(&self.api.group, &self.api.kind)
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    pub(crate) fn is_at_home(&self) -> bool {
        self.site.is_none()
    }

    /// Whether its objects are in another cluster than the Targets.
    pub(crate) fn is_remote(&self) -> bool {
        self.site.as_ref().is_some_and(|site| site.is_remote)
    }

    pub(crate) fn is_claim(&self) -> bool {
        self.is("", "PersistentVolumeClaim")
    }

    pub(crate) fn is_job(&self) -> bool {
        self.is("batch", "Job")
    }

    /// Whether users' data would go with an object of this kind. Such children are retained, and never recreated.
    pub(crate) fn holds_data(&self) -> bool {
        HOLDERS_OF_DATA.contains(&&*self.qualified)
    }

    /// Whether another project defines it, and not Kubernetes.
    pub(crate) fn is_custom(&self) -> bool {
        self.api.group.contains('.') && !self.api.group.ends_with(".k8s.io")
    }

    /// Whether the API server has it without a CRD or an APIService.
    pub(crate) fn is_built_in(&self) -> bool {
        is_built_in_group(&self.api.group)
    }

    /// `namespace`, unless objects of this kind have none.
    pub(crate) fn scope<'a>(&self, namespace: Option<&'a str>) -> Option<&'a str> {
        if self.namespaced { namespace } else { None }
    }

    pub(crate) fn id(&self, key: &Key) -> ObjectId {
        ObjectId {
            kind: self.qualified.clone(),
            key: key.clone(),
            site: self.site.clone(),
        }
    }

    /// The value of a annotation `<domain>/child`.
    pub(crate) fn child_annotation(&self, key: &Key) -> String {
        format!("{self} {key}")
    }

    /// The start of a command that changes the annotations of one object.
    pub(crate) fn annotate_command(&self, key: &Key) -> String {
        let namespace = key.namespace().map(|name| format!(" -n {name}")).unwrap_or_default();
        format!(
            "kubectl annotate{namespace} {} {}",
            self.resource(),
            text::quoted(key.name())
        )
    }

    pub(crate) fn requests(&self, namespace: Option<&str>) -> Request {
        Request::new(DynamicObject::url_path(&self.api, namespace))
    }
}

/// Names one object among those of every kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectId {
    /// The qualified kind, so that handles for two versions of a kind name the same objects.
    pub(crate) kind: Arc<str>,
    pub(crate) key: Key,
    pub(crate) site: Option<SiteName>,
}

impl fmt::Display for KindInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.api.kind)
    }
}

/// A kind or resource with its group, as kubectl writes it.
pub(crate) fn qualify(name: &str, group: &str) -> String {
    if group.is_empty() {
        name.to_owned()
    } else {
        [name, ".", group].concat()
    }
}
