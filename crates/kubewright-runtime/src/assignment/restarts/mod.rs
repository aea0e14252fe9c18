//! Whose turn it is to restart its pods for a new build.
//!
//! All replicas and shards share one `record`, in a Lease. Each keeps its own `line` of Targets that wait. There is no task
//! for this: the `Pacer` acts when a pass asks for a turn or ends one, and the first in the line asks again and again.

mod line;
mod pacer;
mod policy;
mod record;
mod window;

pub(crate) use self::line::{Obstacle, Rank, Waiter};
pub(crate) use self::pacer::{Pacer, Participant};
pub use self::policy::RestartPacing;
pub(crate) use self::record::{Health, Permit, TargetId};
