//! The chores of this repository that generated projects do not have.

pub mod demo;
pub mod template;
