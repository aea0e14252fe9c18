//! Handles are permissions: each comes from `Setup`, which adds its RBAC rule and its watch.

mod actions;
mod cached;
mod child;
mod config;
mod decoded;
mod direct;
mod fields;
mod index;
mod notes;
mod owned;
mod owned_options;
mod shared;
mod site;
mod status;
mod trigger;
mod watch_options;
mod watched;
mod with_status;

pub use self::actions::Actions;
pub use self::cached::Cached;
pub use self::child::Child;
pub use self::config::ConfigFile;
pub use self::direct::Direct;
pub use self::fields::{Fields, FieldsOptions};
pub use self::index::Index;
pub use self::notes::{DeclaredNotes, Notes};
pub use self::owned::Owned;
pub use self::owned_options::OwnedOptions;
pub use self::shared::Shared;
pub(crate) use self::shared::Task;
pub use self::site::Site;
pub use self::status::Status;
pub use self::trigger::Trigger;
pub use self::watch_options::WatchOptions;
pub use self::watched::Watched;
pub use self::with_status::WithStatus;
