//! One pass: what it may do, what it has done, and the order in which it does things.
//!
//! This layer does not know when passes run, nor the author's types. A [`Runner`] holds what the passes of one
//! controller share, and a [`PassContext`] what one pass knows.

pub(crate) mod actions;
pub(crate) mod children;
mod confirm;
mod context;
mod definition;
mod doubt;
mod ending;
mod fields;
mod fights;
mod finalizers;
mod handover;
pub(crate) mod late;
mod ledger;
mod memory;
pub(crate) mod notes;
mod order;
mod orphaning;
pub(crate) mod places;
mod prune;
mod reads;
mod runner;
pub(crate) mod sets;
pub(crate) mod stats;
pub(crate) mod status;
mod takeover;
mod target;
mod unchanged;

pub(crate) use self::context::PassContext;
pub(crate) use self::definition::{Definition, Handles, Logic, Origin, Rules, Section, StandIn, StatusRole};
pub(crate) use self::ending::{Ending, State, Verdict};
pub(crate) use self::fields::{FieldsOf, FieldsPolicy};
pub(crate) use self::handover::Handover;
pub(crate) use self::order::run;
pub(crate) use self::reads::Reads;
pub(crate) use self::runner::Runner;
