//! What the author declared, what the passes of a controller share, and what one pass knows. Nothing here writes.

mod child_kind;
mod context;
mod controller;
mod credentials;
mod definition;
mod headway;
mod ledger;
mod memory;
mod pacing;
mod reads;
mod seen_specs;
mod sets;
mod sites;

pub(crate) use self::child_kind::{ChildKind, ChildLocation, ChildOptions, ReadinessRule};
pub(crate) use self::context::{PassContext, PassNotes, Postponed};
pub(crate) use self::controller::{ControllerContext, Departure};
pub(crate) use self::definition::{
    Definition, FieldsOf, FieldsPolicy, Handles, Origin, Rules, StatusObject, StatusRole,
};
pub(crate) use self::ledger::{Complete, DeclaredChild};
pub(crate) use self::memory::{Circumstances, Refusal, UnstoredProgress};
pub(crate) use self::pacing::{HeldChild, HeldUpdate};
pub(crate) use self::reads::Reads;
pub(crate) use self::sets::SetRules;
pub(crate) use self::sites::{ConnectedSite, Discovery, HeldConnection, SiteConfig};
