//! Which values a CRD's schema admits, leaving CEL rules aside. It does no I/O, and is not public API.

#![allow(missing_docs)]

mod format;
pub mod node;
pub mod pattern;
pub mod random;
pub mod validate;
