//! The chores of this repository that generated projects do not have.

pub mod bench;
pub mod checkout;
pub mod churn;
pub mod demo;
pub mod template;
