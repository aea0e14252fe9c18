//! Which values a CRD's schema admits, leaving CEL rules aside. It does no I/O, and is not public API.

#![allow(missing_docs)]

mod alternatives;
mod extremes;
pub mod format;
pub mod node;
pub mod pattern;
mod places;
pub mod random;
pub mod validate;

pub use extremes::{extremes, least};
pub use places::{Place, Step, cases, visit};
