//! The caches: one for each source, shared by every controller that asks for it.
//!
//! The store sends no request. The cluster layer feeds it with watch events and responses, and it wakes whoever
//! depends on a change through the trait [`Wake`].

mod cache;
mod caches;
mod contents;
mod dependents;
mod division;
mod index;
mod local;
mod source;
mod view;

pub(crate) use self::cache::Cache;
pub(crate) use self::caches::{CachePlan, Caches, WriteUnderway};
pub(crate) use self::contents::Knowledge;
pub(crate) use self::dependents::{ControllerId, Dependent, Phase, Query, Role, Wake};
pub(crate) use self::division::Division;
pub(crate) use self::index::{IndexId, Indexer};
pub(crate) use self::local::departed;
pub(crate) use self::source::{Coverage, Partition, Source};
pub(crate) use self::view::{Change, Response, Standing, View};
