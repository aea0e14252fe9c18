//! Children follow their Target from one labelled shard to another.
//!
//! A child carries its Target's shard label, so that only that shard caches it. The new shard gathers the children
//! before the Target's first pass, and so needs no help from the old one, which may be dead. The old one forwards
//! whatever it is left with, such as a child that its last pass was still creating.

mod arrivals;
mod mover;
mod relabel;

pub(crate) use self::mover::ShardMover;
