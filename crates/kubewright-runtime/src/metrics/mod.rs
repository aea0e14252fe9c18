//! Counting, and exporting under controller-runtime's names where it has one.

mod export;
mod objects;

use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use tokio::time::Instant;

pub(crate) use self::export::Exporter;
use crate::controller::schedule::Next;

const BUCKETS: [f64; 14] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];
const RESULTS: [&str; 4] = ["success", "requeue_after", "requeue", "error"];

/// One controller's counts.
pub(crate) struct Stats {
    pub(crate) passes: AtomicU64,
    /// In the order of `RESULTS`.
    results: [Counter; 4],
    terminal_errors: Counter,
    retries: Counter,
    pub(crate) panics: Counter,
    pub(crate) timeouts: Counter,
    pub(crate) unreadable: Counter,
    pub(crate) applies_skipped: Counter,
    pub(crate) pass_time: Histogram,
    pub(crate) queue_time: Histogram,
    /// Starts as the time of setup.
    last_success: Mutex<Instant>,
}

impl Default for Stats {
    fn default() -> Self {
        Self {
            passes: AtomicU64::new(0),
            results: Default::default(),
            terminal_errors: Counter::default(),
            retries: Counter::default(),
            panics: Counter::default(),
            timeouts: Counter::default(),
            unreadable: Counter::default(),
            applies_skipped: Counter::default(),
            pass_time: Histogram::new(BUCKETS),
            queue_time: Histogram::new(BUCKETS),
            last_success: Mutex::new(Instant::now()),
        }
    }
}

impl Stats {
    pub(crate) fn count(&self, failed: bool, next: &Next) {
        let [success, requeue_after, requeue, error] = &self.results;
        let result = match next {
            _ if failed => error,
            Next::Idle => success,
            Next::Recheck(_) => requeue_after,
            _ => requeue,
        };
        result.inc();
        self.terminal_errors.inc_by(u64::from(*next == Next::Stalled));
        self.retries.inc_by(u64::from(matches!(next, Next::Retry(_) | Next::Offline(_))));
        if !failed {
            *self.last_success.lock() = Instant::now();
        }
    }
}
