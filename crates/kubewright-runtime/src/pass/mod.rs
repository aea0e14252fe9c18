//! One pass. This layer knows neither when passes run, nor the author's types.
//!
//! Start at `run/order.rs`, which is the counterpart of a `Reconcile` call. The modules are layers too, and each may use
//! only those before it in this table. `docs/architecture.md` has the same.
//!
//! | Module | Its job |
//! |---|---|
//! | `decide`, `stats` | Pure decisions, and counters |
//! | `actions` | Work that outlives a pass |
//! | `state` | What a controller and a pass know. It writes nothing |
//! | `writes` | What every write of a pass is checked for |
//! | `target` | Writes to the Target: its status and its notes |
//! | `children` | Applying, deleting and pruning children, and `Fields` |
//! | `sharding`, `sites`, `takeover` | What only some controllers do around a pass |
//! | `run` | The order of it all, and finalizers |

pub(crate) mod actions;
pub(crate) mod children;
pub(crate) mod decide;
mod pacing;
pub(crate) mod run;
pub(crate) mod sharding;
pub(crate) mod sites;
pub(crate) mod state;
pub(crate) mod stats;
mod takeover;
pub(crate) mod target;
pub(crate) mod writes;
