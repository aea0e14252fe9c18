//! The four kinds. Each refers to others by their names, in its own namespace.

use std::collections::BTreeSet;

use kubewright::kit::SecretName;
use kubewright::prelude::*;

/// A PostgreSQL server that exists already.
#[resource(group = "postgres.example.com", version = "v1")]
pub(crate) struct ServerSpec {
    /// It has the keys `host`, `port`, `user` and `password`, of a superuser.
    pub(crate) secret: SecretName,
}

/// A role that can log in. How to do so is in the Secret `<name>-postgres`.
#[resource(group = "postgres.example.com", version = "v1")]
pub(crate) struct RoleSpec {
    pub(crate) server: String,
    /// The name in PostgreSQL. The default is `<namespace>_<name>`.
    pub(crate) name: Option<String>,
    /// Whether it may create databases.
    #[default]
    pub(crate) createdb: bool,
    /// Raise it for a new password.
    #[default]
    pub(crate) rotation: u32,
}

/// A database, to which only its owner and those with a Grant can connect.
#[resource(group = "postgres.example.com", version = "v1")]
pub(crate) struct DatabaseSpec {
    /// The Role that owns it, and on whose Server it is.
    pub(crate) owner: String,
    /// The name in PostgreSQL. The default is `<namespace>_<name>`.
    pub(crate) name: Option<String>,
}

/// A Role's privileges on a Database.
#[resource(group = "postgres.example.com", version = "v1")]
pub(crate) struct GrantSpec {
    pub(crate) role: String,
    pub(crate) database: String,
    pub(crate) privileges: BTreeSet<Privilege>,
}

#[part]
#[derive(Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Privilege {
    Connect,
    Create,
    Temporary,
}
