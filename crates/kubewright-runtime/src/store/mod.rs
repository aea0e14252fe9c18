//! The caches: one for each source, shared by every controller that asks for it.
//!
//! The store sends no request. The cluster layer feeds it with watch events and responses, and it wakes whoever
//! depends on a change through the trait [`Wake`].

mod cache;
mod caches;
mod contents;
mod handlers;
mod index;
mod local;
mod overview;
mod readers;
mod slot_filter;
mod source;
mod watch_store;

pub(crate) use self::cache::Cache;
pub(crate) use self::caches::{CachePlan, Caches, InFlightWrite};
pub(crate) use self::contents::SyncState;
pub(crate) use self::handlers::{Phase, Wake, WatchRole, WritingPass};
pub(crate) use self::index::{IndexId, Indexer};
pub(crate) use self::local::departed;
pub(crate) use self::readers::{ControllerId, Query, ReconcileRequest};
pub(crate) use self::slot_filter::SlotFilter;
pub(crate) use self::source::{Coverage, Partition, Source};
pub(crate) use self::watch_store::{Change, Response, WatchStatus, WatchStore};
