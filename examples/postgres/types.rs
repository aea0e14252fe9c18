//! The four kinds. Each refers to others by their names, in its own namespace.

use std::collections::BTreeSet;

use kube::CustomResource;
use kubewright::{StandardStatus, kit::SecretName};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A PostgreSQL server that exists already.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "postgres.example.com", version = "v1", kind = "Server", namespaced)]
#[kube(status = "StandardStatus")]
pub(crate) struct ServerSpec {
    /// It has the keys `host`, `port`, `user` and `password`, of a superuser.
    pub(crate) secret: SecretName,
}

/// A role that can log in. How to do so is in the Secret `<name>-postgres`.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "postgres.example.com", version = "v1", kind = "Role", namespaced)]
#[kube(status = "StandardStatus")]
pub(crate) struct RoleSpec {
    pub(crate) server: String,
    /// The name in PostgreSQL. The default is `<namespace>_<name>`.
    pub(crate) name: Option<String>,
    /// Whether it may create databases.
    #[serde(default)]
    pub(crate) createdb: bool,
    /// Raise it for a new password.
    #[serde(default)]
    pub(crate) rotation: u32,
}

/// A database, to which only its owner and those with a Grant can connect.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "postgres.example.com", version = "v1", kind = "Database", namespaced)]
#[kube(status = "StandardStatus")]
pub(crate) struct DatabaseSpec {
    /// The Role that owns it, and on whose Server it is.
    pub(crate) owner: String,
    /// The name in PostgreSQL. The default is `<namespace>_<name>`.
    pub(crate) name: Option<String>,
}

/// A Role's privileges on a Database.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "postgres.example.com", version = "v1", kind = "Grant", namespaced)]
#[kube(status = "StandardStatus")]
pub(crate) struct GrantSpec {
    pub(crate) role: String,
    pub(crate) database: String,
    pub(crate) privileges: BTreeSet<Privilege>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub(crate) enum Privilege {
    Connect,
    Create,
    Temporary,
}
