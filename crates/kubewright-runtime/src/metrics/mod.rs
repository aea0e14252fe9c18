//! Counting, and exporting under controller-runtime's names where it has one.

mod export;
mod objects;

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use tokio::time::Instant;

pub(crate) use self::export::Exporter;
use crate::controller::schedule::Next;
use crate::{ActionState, Outcome, Result};

const BUCKETS: [f64; 14] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0];
const RESULTS: [&str; 4] = ["success", "requeue_after", "requeue", "error"];
const STEP_RESULTS: [&str; 4] = ["complete", "waiting", "error", "skipped"];
const ACTION_RESULTS: [&str; 3] = ["succeeded", "timed_out", "cancelled"];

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
    /// In the order of `ACTION_RESULTS`.
    actions: [Counter; 3],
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
            actions: Default::default(),
            last_success: Mutex::new(Instant::now()),
        }
    }
}

impl Stats {
    pub(crate) fn count_action(&self, ending: ActionState) {
        let [succeeded, timed_out, cancelled] = &self.actions;
        match ending {
            ActionState::Succeeded => succeeded.inc(),
            ActionState::TimedOut => timed_out.inc(),
            ActionState::Cancelled | ActionState::Running => cancelled.inc(),
        };
    }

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

/// One workflow step's counts.
pub(crate) struct StepStats {
    name: String,
    /// In the order of `STEP_RESULTS`.
    results: [Counter; 4],
    time: Histogram,
}

impl StepStats {
    pub(crate) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), results: Default::default(), time: Histogram::new(BUCKETS) }
    }

    pub(crate) fn count(&self, ending: &Result<Outcome>, took: Duration) {
        self.results[ending.as_ref().map_or(2, |outcome| usize::from(outcome.waiting.is_some() || outcome.ends_pass))]
            .inc();
        self.time.observe(took.as_secs_f64());
    }

    pub(crate) fn skipped(&self) {
        self.results[3].inc();
    }
}
