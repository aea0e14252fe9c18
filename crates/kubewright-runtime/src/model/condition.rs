//! The types of the conditions that the runtime maintains. kstatus defines the first three.

pub(crate) const READY: &str = "Ready";
pub(crate) const RECONCILING: &str = "Reconciling";
pub(crate) const STALLED: &str = "Stalled";
pub(crate) const UPDATE_WAITING: &str = "UpdateWaiting";
pub(crate) const RELEASE_HALTED: &str = "ReleaseHalted";
pub(crate) const PAUSED: &str = "Paused";

/// The reason of `Ready` while the CRD lacks fields that this build has.
pub(crate) const CRD_OUTDATED: &str = "CrdOutdated";
