//! What the runtime takes from the machine. The host layer passes it in, so that a test can supply its own.
//!
//! Delays and deadlines use tokio's monotonic clock, which a test pauses.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use parking_lot::Mutex;

#[derive(Clone)]
pub(crate) struct Environment {
    pub(crate) clock: Clock,
    pub(crate) random: Random,
    /// The name of this replica in Events and in the Lease. In a pod, it is the pod's name.
    pub(crate) replica: String,
    /// How long a status that only reports progress waits to be stored.
    pub(crate) progress_delay: Duration,
}

#[cfg(test)]
impl Environment {
    /// The same on every run. The time of day starts at the Unix epoch, and moves with tokio's clock.
    pub(crate) fn for_tests() -> Self {
        let started = tokio::time::Instant::now();
        Self {
            clock: Clock::new(move || Timestamp::UNIX_EPOCH + started.elapsed()),
            random: Random::seeded(1),
            replica: "replica".to_owned(),
            progress_delay: Duration::ZERO,
        }
    }
}

/// The time of day, for the timestamps that are written to a cluster or compared with its own.
#[derive(Clone)]
pub(crate) struct Clock(Arc<dyn Fn() -> Timestamp + Send + Sync>);

impl Clock {
    pub(crate) fn new(now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.0)()
    }
}

/// Random numbers for jitter and for unique names. They are not fit for secrets. Clones share one sequence.
#[derive(Clone)]
pub(crate) struct Random(Arc<Mutex<fastrand::Rng>>);

impl Random {
    pub(crate) fn seeded(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(fastrand::Rng::with_seed(seed))))
    }

    /// A number that is at least 0, and below 1.
    pub(crate) fn fraction(&self) -> f64 {
        self.0.lock().f64()
    }

    pub(crate) fn within(&self, range: std::ops::Range<u32>) -> u32 {
        self.0.lock().u32(range)
    }

    /// Sixteen hexadecimal digits, to make a name unique.
    pub(crate) fn suffix(&self) -> String {
        format!("{:016x}", self.0.lock().u64(..))
    }
}
