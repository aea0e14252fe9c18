//! Decisions with no I/O.

pub(crate) mod budget;
pub(crate) mod fights;
pub(crate) mod ownership;
pub(crate) mod record;
pub(crate) mod wishes;
