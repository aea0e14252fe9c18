//! The framework against a real API server. The tests share one control plane, each with its own namespace and operator.

#![allow(clippy::unit_arg, reason = "`Ok(ensure!(..))` is the shortest check for `eventually`")]

mod admission;
mod bench;
mod certificates;
mod children;
mod faults;
mod finalizers;
mod handles;
mod health;
mod isolation;
mod noop;
mod scope;
mod status;
mod steps;
mod versions;
mod watches;
