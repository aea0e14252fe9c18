//! The chores of this repository that generated projects do not have.

#[cfg(feature = "chores")]
pub mod bench;
pub mod checkout;
#[cfg(feature = "chores")]
pub mod chores;
pub mod demo;
#[cfg(feature = "chores")]
pub mod site;
pub mod template;
