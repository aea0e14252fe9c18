//! The custom resources. Other programs can depend on this crate alone.

pub mod v1;
