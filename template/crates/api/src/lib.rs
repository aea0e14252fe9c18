//! The custom resources. Other programs can depend on this crate alone.

// Printer columns often have the same type, which clippy takes for a repeat.
#![allow(clippy::duplicated_attributes)]

pub mod v1;
