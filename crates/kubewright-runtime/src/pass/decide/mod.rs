//! The decisions of a pass, as pure functions. The caller supplies the objects and the time.

pub(crate) mod conditions;
pub(crate) mod drift;
pub(crate) mod ending;
pub(crate) mod fights;
pub(crate) mod note_set;
pub(crate) mod predecessor;
pub(crate) mod progress;
pub(crate) mod recreate;
pub(crate) mod restart_cause;
pub(crate) mod status_draft;
pub(crate) mod steps;
pub(crate) mod unchanged;
pub(crate) mod unknown_finalizer;
