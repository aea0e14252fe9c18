//! What a controller counts about its passes. The host layer exports it.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use tokio::time::Instant;

use crate::pass::stats::time_histogram;
use crate::queue::Next;

pub(crate) struct DispatchStats {
    started: AtomicU64,
    succeeded: Counter,
    rechecked: Counter,
    requeued: Counter,
    pub(crate) failed: Counter,
    pub(crate) stalled: Counter,
    pub(crate) retries: Counter,
    pub(crate) pass_time: Histogram,
    pub(crate) queue_time: Histogram,
    /// Until a pass succeeds, this is the time of the start.
    pub(crate) last_success: Mutex<Instant>,
}

impl Default for DispatchStats {
    fn default() -> Self {
        Self {
            started: AtomicU64::new(0),
            succeeded: Counter::default(),
            rechecked: Counter::default(),
            requeued: Counter::default(),
            failed: Counter::default(),
            stalled: Counter::default(),
            retries: Counter::default(),
            pass_time: time_histogram(),
            queue_time: time_histogram(),
            last_success: Mutex::new(Instant::now()),
        }
    }
}

impl DispatchStats {
    /// The number of a pass that is starting, for the log.
    pub(super) fn number_pass(&self) -> u64 {
        self.started.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn count(&self, failed: bool, next: &Next) {
        if failed {
            self.failed.inc();
        } else {
            *self.last_success.lock() = Instant::now();
            match next {
                Next::Idle => self.succeeded.inc(),
                Next::Recheck(_) | Next::Poll(_) => self.rechecked.inc(),
                _ => self.requeued.inc(),
            };
        }
        if next.is_stall() {
            self.stalled.inc();
        }
        if matches!(next, Next::Retry(_) | Next::Wait(_) | Next::Offline(_)) {
            self.retries.inc();
        }
    }

    /// Each counter, with controller-runtime's value for the label `result`.
    pub(crate) fn results(&self) -> [(&'static str, &Counter); 4] {
        [
            ("success", &self.succeeded),
            ("requeue_after", &self.rechecked),
            ("requeue", &self.requeued),
            ("error", &self.failed),
        ]
    }
}
