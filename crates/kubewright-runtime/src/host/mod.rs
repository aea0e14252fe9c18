//! Puts the other layers together, runs them, and shows their state. Everything that depends on how the runtime is
//! being used, for real or for a plan or a test, is chosen here.

mod assemble;
mod conflicts;
mod crd_check;
mod explain;
pub mod internal;
mod lineages;
mod machine;
mod metrics;
mod monitor;
mod on_demand;
mod probe;
mod ready;
mod runtime;
mod sites;

pub use self::monitor::Monitor;
pub use self::runtime::Runtime;
