//! What `<operator> describe` prints.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize};

use crate::references::References;

/// The version of this JSON format.
pub const FORMAT: u32 = 1;

/// The path of the conversion webhook.
pub const CONVERT_PATH: &str = "/convert";

/// The name of the operator's container.
pub const CONTAINER: &str = "operator";

/// The path of the metrics.
pub const METRICS_PATH: &str = "/metrics";

/// The path that `<operator> explain` asks, on the metrics listener.
pub const EXPLAIN_PATH: &str = "/debug/explain";

/// What the probe says until the CRDs have been compared with this build's.
pub const CRDS_UNREAD: &str = "they have not been read yet";

/// How the field manager of retained `Fields` ends.
pub const RETAINED_MANAGER_SUFFIX: &str = "/retained";

/// The group of a rule whose resource is a path, such as `/metrics`. No real group has capitals.
pub const NON_RESOURCE_GROUP: &str = "nonResourceURLs";

/// The verbs of the requests that can be made for objects.
pub const OBJECT_VERBS: [&str; 8] = [
    "create",
    "delete",
    "deletecollection",
    "get",
    "list",
    "patch",
    "update",
    "watch",
];

/// Everything that the manifests are derived from.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Description {
    pub format: u32,
    pub name: String,
    pub domain: String,
    /// A CRD that needs the conversion webhook has the strategy `Webhook` and no address yet.
    pub crds: Vec<CustomResourceDefinition>,
    /// The YAML of each CRD that was registered as YAML, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub crd_texts: BTreeMap<String, String>,
    pub rules: Vec<Rule>,
    /// Needed only while the operator makes its own certificates.
    pub certificate_rules: Vec<Rule>,
    pub webhooks: Vec<Webhook>,
    pub finalizers: Vec<Finalizer>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub remote_rules: Vec<RemoteRules>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub controllers: Vec<ShippedController>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shipped_kinds: Vec<ShippedKind>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub references: Vec<References>,
}

/// What one controller needs in the clusters that its Targets name for one site.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct RemoteRules {
    pub site: String,
    pub rules: Vec<Rule>,
}

/// What a controller stores its name in, beside its children.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct ShippedController {
    pub name: String,
    pub former_names: Vec<String>,
    /// That of its Targets, with its group.
    pub kind: String,
    /// Their resource as kubectl takes it, if it can release the runtime's finalizers there.
    pub released_resource: Option<String>,
    /// The whole names of their finalizers.
    pub cleanups: Vec<String>,
    pub retired_cleanups: Vec<String>,
    /// The kinds on which it releases `Fields`. `None` is the Target itself.
    pub fields: Vec<Option<String>>,
}

/// A kind of child that a controller has, or had in an earlier release.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct ShippedKind {
    pub controller: String,
    pub site: Option<String>,
    /// With its group: `Deployment.apps`.
    pub kind: String,
    #[serde(default)]
    pub other_namespaces: bool,
    pub is_retired: bool,
}

impl Description {
    pub fn names(&self) -> Names<'_> {
        Names(&self.name)
    }

    /// The resources whose watches `--no-watch` can turn off.
    pub fn switches(&self) -> BTreeSet<&str> {
        self.rules.iter().filter_map(|rule| rule.switch.as_deref()).collect()
    }

    pub fn serves_webhooks(&self) -> bool {
        !self.webhooks.is_empty() || self.crds.iter().any(is_converted)
    }
}

pub fn is_converted(crd: &CustomResourceDefinition) -> bool {
    crd.spec
        .conversion
        .as_ref()
        .is_some_and(|conversion| conversion.strategy == "Webhook")
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Rule {
    pub reach: Reach,
    pub group: String,
    pub resource: String,
    pub names: BTreeSet<String>,
    pub verbs: BTreeSet<String>,
    /// The rule is not needed if `--no-watch` names this resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub switch: Option<String>,
}

impl Rule {
    /// Whether the rule covers this verb on this resource, whatever the name and namespace.
    pub fn covers(&self, verb: &str, group: &str, resource: &str) -> bool {
        let matches = |granted: &str, wanted: &str| granted == wanted || granted == "*";
        matches(&self.group, group)
            && matches(&self.resource, resource)
            && self.verbs.iter().any(|granted| matches(granted, verb))
    }
}

/// A finalizer that the operator puts on one kind.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Finalizer {
    pub name: String,
    /// As kubectl takes it: `webapps.demo.example.com`.
    pub resource: String,
}

/// Where a rule has to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Reach {
    /// In the namespaces that the operator watches, which may be all of them.
    Watched,
    /// In the whole cluster, however the operator is installed.
    Cluster,
    /// In the namespace that the operator runs in.
    Own,
}

/// One entry of a webhook configuration.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Webhook {
    pub mutating: bool,
    pub path: String,
    pub group: String,
    pub version: String,
    pub plural: String,
    /// What it is called for: the plural, its subresources such as `pods/resize`, or both.
    pub resources: Vec<String>,
    pub operations: BTreeSet<String>,
    pub fail_open: bool,
    pub timeout_seconds: u8,
    pub namespace_selector: Option<LabelSelector>,
    pub object_selector: Option<LabelSelector>,
}

impl Webhook {
    pub fn is_only_for_scale(&self) -> bool {
        self.resources.iter().all(|resource| resource.ends_with("/scale"))
    }

    pub fn is_on_a_built_in_kind(&self) -> bool {
        !self.group.contains('.') || self.group.ends_with(".k8s.io")
    }
}

/// What an operator's requests call themselves. The API server takes the part before the slash for the field manager of
/// a write that names none.
pub fn user_agent(operator: &str) -> String {
    format!("{operator}/kubewright-{}", env!("CARGO_PKG_VERSION"))
}

/// The names of the objects that both the manifests and the running operator refer to.
#[derive(Clone, Copy, Debug)]
pub struct Names<'a>(pub &'a str);

impl Names<'_> {
    /// The namespace that the manifests use unless an overlay changes it.
    pub fn namespace(self) -> String {
        format!("{}-system", self.0)
    }

    pub fn metrics_service(self) -> String {
        format!("{}-metrics", self.0)
    }

    pub fn webhook_service(self) -> String {
        format!("{}-webhook", self.0)
    }

    /// The ServiceAccount in the clusters of one site.
    pub fn remote_account(self, site: &str) -> String {
        format!("{}-remote-{site}", self.0)
    }

    pub fn certificate_secret(self) -> String {
        format!("{}-webhook-certificate", self.0)
    }

    /// The name of both the validating and the mutating configuration.
    pub fn webhook_configuration(self) -> String {
        self.0.to_owned()
    }
}

/// The annotation in which a child names its Target.
pub fn owner_annotation(domain: &str) -> String {
    format!("{domain}/owner")
}

/// The annotation in which a child has the hash of what was last applied to it.
pub fn hash_annotation(domain: &str) -> String {
    format!("{domain}/applied-hash")
}

/// The annotation in which a child has the names of the fields that were last applied to it.
pub fn outline_annotation(domain: &str) -> String {
    format!("{domain}/declared")
}

/// The annotation in which a child names the fields whose declared value is only the first, with a space between them.
pub fn first_values_annotation(domain: &str) -> String {
    format!("{domain}/first-values")
}

/// The annotation in which a workload says for which of its Target's specs it was last applied.
pub fn spec_annotation(domain: &str) -> String {
    format!("{domain}/applied-for")
}

/// The annotation in which a child has its own kind, namespace and name, so that a copy can be told from it.
pub fn place_annotation(domain: &str) -> String {
    format!("{domain}/child")
}

/// Whether `text` is an RFC 1123 label, as namespaces are.
pub fn is_dns_label(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&text.len()) && text.chars().all(allowed) && !text.starts_with('-') && !text.ends_with('-')
}

/// Whether `text` is an RFC 1123 subdomain, as API groups and label prefixes are.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_label)
}
