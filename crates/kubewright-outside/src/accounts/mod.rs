//! A client for each account, with limits of its own.

mod account;
mod clients;
mod credentials;
mod handle;
mod setback;

pub use account::Account;
pub(crate) use account::Turn;
pub use clients::Clients;
pub use credentials::{Credentials, FromSecret};
pub use handle::Accounts;
pub(crate) use setback::was_refused;
pub use setback::{throttled, unavailable};

pub use self::limits::Limits;

mod limits;
