//! What the handles should do next. These are pure functions of what the cluster shows.

pub(crate) mod calendar;
pub(crate) mod claim_template;
pub(crate) mod claims;
pub(crate) mod growth;
pub(crate) mod members;
pub(crate) mod origins;
pub(crate) mod references;
pub(crate) mod replacement;
pub(crate) mod rolling;
pub(crate) mod runs;
mod wall_clock;
