//! Children that are outside the cluster, such as buckets, database roles and DNS records.
//!
//! - A [`Provider`] says how to find, compare, create, update and delete one sort of resource.
//! - [`Managed`] is the handle through which a pass declares those.
//! - [`Clients`] has a client for each account, and [`Accounts`] is a controller's handle on them.
//! - [`Uses`] reads an object that a Target refers to, and keeps it from being deleted first.
//! - [`ConnectionSecrets`] stores a password before it is sent.

mod accounts;
mod connection_secrets;
mod decide;
mod diff;
mod digest;
mod managed;
mod provider;
mod uses;

pub use accounts::{Account, Accounts, Clients, Credentials, FromSecret, Limits, throttled, unavailable};
pub use connection_secrets::{ConnectionSecrets, StoredPassword};
pub use diff::Diff;
pub use managed::{Managed, ManagedOptions, Resource};
pub use provider::{Client, Found, FoundBy, Phase, Provider, Which};
pub use uses::Uses;
