//! How actions have ended. The host layer exports it.

use prometheus_client::metrics::counter::Counter;

use super::action::ActionState;

#[derive(Default)]
pub(crate) struct ActionStats {
    succeeded: Counter,
    timed_out: Counter,
    cancelled: Counter,
}

impl ActionStats {
    pub(crate) fn count(&self, ending: ActionState) {
        match ending {
            ActionState::Succeeded => self.succeeded.inc(),
            ActionState::TimedOut => self.timed_out.inc(),
            ActionState::Cancelled | ActionState::Running => self.cancelled.inc(),
        };
    }

    /// Each counter, with its value of the label `result`.
    pub(crate) fn results(&self) -> [(&'static str, &Counter); 3] {
        [
            ("succeeded", &self.succeeded),
            ("timed_out", &self.timed_out),
            ("cancelled", &self.cancelled),
        ]
    }
}
