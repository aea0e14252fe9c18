//! Runs one pass from its start to its status write.

mod finalizers;
mod left_finalizers;
mod logic;
mod order;

pub(crate) use self::logic::{Logic, Section};
pub(crate) use self::order::{EarlierPasses, Runner};
