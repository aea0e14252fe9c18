//! What passes count. The host layer exports it.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;

use crate::model::{Outcome, Result};

/// A histogram for times, in seconds.
pub(crate) fn time_histogram() -> Histogram {
    Histogram::new([
        0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0,
    ])
}

#[derive(Default)]
pub(crate) struct PassStats {
    pub(crate) panics: Counter,
    pub(crate) timeouts: Counter,
    pub(crate) unreadable_targets: Counter,
    pub(crate) applies_skipped: Counter,
}

/// One workflow step's counts.
pub(crate) struct StepStats {
    pub(crate) name: String,
    pub(crate) time: Histogram,
    pub(crate) skipped: Counter,
    complete: Counter,
    waiting: Counter,
    failed: Counter,
}

impl StepStats {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            time: time_histogram(),
            skipped: Counter::default(),
            complete: Counter::default(),
            waiting: Counter::default(),
            failed: Counter::default(),
        }
    }

    pub(crate) fn count(&self, ending: &Result<Outcome>, took: Duration) {
        match ending {
            Ok(outcome) if outcome.is_unfinished() => self.waiting.inc(),
            Ok(_) => self.complete.inc(),
            Err(_) => self.failed.inc(),
        };
        self.time.observe(took.as_secs_f64());
    }

    /// Each counter, with its value of the label `result`.
    pub(crate) fn results(&self) -> [(&'static str, &Counter); 4] {
        [
            ("complete", &self.complete),
            ("waiting", &self.waiting),
            ("error", &self.failed),
            ("skipped", &self.skipped),
        ]
    }
}
