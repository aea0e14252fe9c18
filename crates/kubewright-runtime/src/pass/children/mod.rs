//! A Target's children. No stranger's object is ever written, and no request is sent without a change.
//!
//! `declare.rs` is where a handle's call arrives, and `apply.rs` decides the writes. Shards, slots, steps and an earlier
//! operator show on a child only in its marks, so `marks.rs` and `ownership.rs` are the only files that know of them.

mod apply;
pub(crate) mod batch;
mod claims;
mod conversions;
pub(crate) mod declare;
pub(crate) mod delete;
pub(crate) mod desired;
pub(crate) mod edit;
pub(crate) mod fields;
mod former_fields;
mod held;
pub(crate) mod late;
pub(crate) mod marks;
mod once;
pub(crate) mod ownership;
pub(crate) mod prune;
pub(crate) mod readiness;
mod refusal;
mod repair;
pub(crate) mod replaced;
pub(crate) mod restarts;
mod set_fields;
