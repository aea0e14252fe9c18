//! Sites: other clusters, and our own with the rights of a ServiceAccount.
//!
//! A [`Pool`] has one [`Connection`] for each set of credentials, and a Target only ever writes through its own. The
//! connections that are one user at one server share a `Mirror`, which holds the caches. So no Target can see what its
//! own credentials could not list, and a new token for the same user finds the caches as they were.

mod connection;
mod credentials;
mod dialer;
mod handshake;
mod kubeconfig;
mod line;
mod mirror;
mod pool;

pub(crate) use self::connection::{Connection, Stay};
pub(crate) use self::credentials::Credentials;
pub(crate) use self::dialer::{AllowedServer, Dialer};
pub(crate) use self::kubeconfig::Kubeconfig;
pub(crate) use self::line::Arrival;
pub(crate) use self::mirror::{Guests, SitePlan};
pub(crate) use self::pool::Pool;
