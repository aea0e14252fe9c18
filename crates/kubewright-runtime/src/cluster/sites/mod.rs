//! Sites: other clusters, and our own with the rights of a ServiceAccount.
//!
//! A [`Pool`] has one [`Connection`] for each set of credentials, and a Target only ever writes through its own. The
//! connections that are one user at one server share a `SiteCache`, which holds the caches. So no Target can see what its
//! own credentials could not list, and a new token for the same user finds the caches as they were.

mod connection;
mod credentials;
mod dialer;
mod handshake;
mod kubeconfig;
mod pool;
mod shared_state;
mod site_cache;

pub(crate) use self::connection::{Connection, ConnectionGuard};
pub(crate) use self::credentials::Credentials;
pub use self::dialer::AroundEffects;
pub(crate) use self::dialer::{AllowedServer, Dialer};
pub(crate) use self::kubeconfig::Kubeconfig;
pub(crate) use self::pool::Pool;
pub(crate) use self::shared_state::SiteCluster;
pub(crate) use self::site_cache::{SiteController, SitePlan};
