//! The parts of Kubewright that API types need: the attribute [`resource`](macro@resource), the standard status, CRD schemas, types for a spec, and RBAC grants.
//!
//! This crate has no client and no async runtime, so other programs can depend on an operator's types cheaply.

mod grant;
#[doc(hidden)]
pub mod internal;
mod kit;
mod schema;
mod status;

pub use grant::Grant;
pub use kit::{
    ConfigMapKey, ConfigMapName, PodOverrides, Schedule, SecretKey, SecretName, ServiceAccountName, SiteAccess,
};
/// Makes a type that a spec or a status holds: it gets the derives and camelCase, and takes `#[rule]`, `#[immutable]` and
/// `#[default]` as in a [`resource`](macro@resource).
///
/// An enum's variants are values such as `Always`, and keep their names. If one has data and there is no `#[serde(tag)]`,
/// they are fields, and so in camelCase.
///
/// ```
/// #[kubewright_api::part]
/// #[rule("self.min <= self.max", message = "min is above max")]
/// pub struct Scaling {
///     #[default(1)]
///     pub min: u16,
///     pub max: u16,
/// }
/// ```
pub use kubewright_macros::api_part as part;
/// Makes a kind from its spec: `WebSiteSpec` gives the type `WebSite`, with `metadata`, `spec` and `status`.
///
/// The kind is namespaced, and its fields are in camelCase. It has the [`StandardStatus`], and the columns Ready, Reason and Age.
/// Doc comments become the CRD's descriptions. Attributes of serde and schemars work too.
///
/// ```
/// use kubewright_api::resource;
///
/// /// Runs a container image.
/// #[resource(group = "example.com", version = "v1", shortname = "ws")]
/// #[rule("self.replicas <= 9 || has(self.zone)", message = "so many replicas need a zone")]
/// pub struct WebSiteSpec {
///     pub image: String,
///     #[default(1)]
///     pub replicas: u16,
///     #[immutable]
///     pub zone: Option<String>,
/// }
/// ```
///
/// | Option | Does |
/// |---|---|
/// | `group = ".."`, `version = ".."` | Both are required |
/// | `status = WebSiteStatus` | A [`status`](macro@status) with fields of your own |
/// | `no_status`, `cluster_scoped` | It has no status, or no namespace |
/// | `kind = ".."`, `doc = ".."` | In place of the spec's name without `Spec`, and of its doc comment |
/// | `plural`, `singular`, `shortname`, `category`, `printcolumn`, `selectable`, `scale`, `deprecated`, `label`, `annotation`, `derive` | As in [kube's derive](kube::CustomResource) |
///
/// | Attribute | On | Does |
/// |---|---|---|
/// | `#[rule("CEL", message = "..")]` | A type or a field | The API server checks it. It also takes `message_expression`, `reason`, `field_path` and `optional_old_self` |
/// | `#[object_rule(..)]` | The spec | The same for the whole object, so that it sees `metadata.name` and `status` |
/// | `#[immutable]` | A type or a field | Once set, it can neither change nor be removed |
/// | `#[default(value)]`, `#[default]` | A field | The API server fills in this value, or the type's `Default` |
pub use kubewright_macros::api_resource as resource;
/// Makes the status of a [`resource`](macro@resource). It gets what a [`part`](macro@part) does, `Default`, and the field `standard`, which is the
/// [`StandardStatus`]. No field is required.
///
/// ```
/// #[kubewright_api::status]
/// pub struct WebSiteStatus {
///     pub ready_replicas: i32,
/// }
/// assert!(WebSiteStatus::default().standard.conditions().is_empty());
/// ```
pub use kubewright_macros::api_status as status;
pub use schema::{SchemaError, crd};
pub use status::StandardStatus;
