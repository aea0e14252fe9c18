//! Children that the setup alone cannot find again: those at a site, and those of a kind that came by discovery.
//!
//! Before the first write to such a location, the Target gets a record of it. That is how a later pass, or another process,
//! knows where there is something to prune. To the layers below, a site is only another `Cluster`.

mod abandon;
mod clean_up;
mod connect;
mod current;
pub(crate) mod discovery;
mod guards;
mod pruning;
mod record;
mod undeclared;

pub(crate) use self::connect::connect;
pub(crate) use self::pruning::{Locations, RecordedLocations};
pub(crate) use self::undeclared::report_undeclared;
