//! The runtime's own reads and writes of the Target.

pub(crate) mod confirm;
pub(crate) mod deletion;
pub(crate) mod note_backup;
pub(crate) mod notes;
pub(crate) mod patch;
pub(crate) mod status;
