//! The fields by which an object has the operator use its rights, and the right that their writer must have for each.
//!
//! An admission policy enforces this. Where none can be installed, a webhook does.

use serde::{Deserialize, Serialize};

/// How many names one request can have checked one by one. A policy can afford 28 questions to the authorizer.
pub const MOST_NAMES: usize = 20;

/// The verb of the operator's own right to write any reference. What it writes has been checked where it came from.
pub const BYPASS: &str = "bypass";

/// What follows the field and the name, in the refusal of a name.
pub const NAME_REFUSED: &str = ", which you may not use; ask for the right to ";

/// What follows the field, in the refusal of a change to pods.
pub const PODS_REFUSED: &str = " changes pods; ask for the right to create pods in this namespace";

/// The refusal of more than [`MOST_NAMES`].
pub const TOO_MANY: &str = "this adds more than 20 names that need a check of their own; add them in several steps";

/// The API group of the right to [`BYPASS`]. It is not the kind's own, in which tenants are often given every right.
pub fn bypass_group(domain: &str) -> String {
    format!("references.{domain}")
}

/// Those of one version of a kind.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct References {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub is_namespaced: bool,
    /// Whether the other versions are converted to this one. It is then checked whichever of them a request is for.
    pub is_hub: bool,
    pub fields: Vec<Reference>,
}

impl References {
    /// The CRD's name.
    pub fn resource(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    pub fn webhook_path(&self) -> String {
        format!("/validate-references-{}.{}", self.version, self.resource())
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Reference {
    pub path: Vec<PathStep>,
    pub to: Referent,
}

impl Reference {
    /// As in `spec.users[*].password`.
    pub fn field(&self) -> String {
        let show = |step: &PathStep| match step {
            PathStep::Field(name) => format!(".{name}"),
            PathStep::Items | PathStep::MapValues => "[*]".to_owned(),
            PathStep::Variant { .. } => String::new(),
        };
        let field: String = self.path.iter().map(show).collect();
        field.trim_start_matches('.').to_owned()
    }
}

/// A step from a value to those inside it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum PathStep {
    Field(String),
    Items,
    MapValues,
    /// The value itself, if it is this variant of a tagged enum.
    Variant {
        tag: String,
        name: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Referent {
    Object(Lent, Spelling),
    /// A part of a pod, which can mount any Secret and take any ServiceAccount.
    Pods,
}

/// A kind whose objects the operator could lend.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Lent {
    Secret,
    ConfigMap,
    ServiceAccount,
}

impl Lent {
    pub const ALL: [Self; 3] = [Self::Secret, Self::ConfigMap, Self::ServiceAccount];

    pub fn resource(self) -> &'static str {
        match self {
            Self::Secret => "secrets",
            Self::ConfigMap => "configmaps",
            Self::ServiceAccount => "serviceaccounts",
        }
    }

    /// What whoever names one must be allowed to do to it.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Secret | Self::ConfigMap => "get",
            Self::ServiceAccount => "impersonate",
        }
    }
}

/// How a field names an object. One that gives no namespace is in that of the object that names it.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Spelling {
    /// `name`, or `namespace/name`.
    Text,
    /// The field `name`, and perhaps `key`.
    NameAndKey,
    /// The field `name`, and perhaps `namespace`.
    NameAndNamespace,
}
