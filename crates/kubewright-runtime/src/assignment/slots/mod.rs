//! Replicas that share the slots between them.
//!
//! Each renews a Lease of its own, its seat. One more Lease holds the table of who has which slot, and is changed only
//! by compare-and-swap. Nobody plans for the others: a slot leaves its holder only when the holder itself gives it up,
//! after its last pass there, or when the holder's seat has expired and been revoked.

mod member;
#[cfg(test)]
mod model_tests;
mod peer;
mod roster;
mod share;
mod table;

pub(super) use self::member::Member;
pub(super) use self::roster::SHARING_SUFFIX;
pub(crate) use self::share::{HeldSlot, Share};
