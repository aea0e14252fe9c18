use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::transport::Fence;

/// For how long this replica leads.
#[derive(Clone, Copy, Default)]
pub(super) enum Term {
    #[default]
    None,
    Until(Instant),
    /// There is no election.
    Unlimited,
}

/// Whether this process leads.
#[derive(Default)]
pub(crate) struct Leadership {
    term: Mutex<Term>,
    leading: watch::Sender<bool>,
    took_over_at: Mutex<Option<Instant>>,
}

impl Leadership {
    /// It is true while this process leads.
    pub(crate) fn subscribe(&self) -> watch::Receiver<bool> {
        self.leading.subscribe()
    }

    /// When this process last got the lead that another may have had while it ran.
    pub(crate) fn took_over_at(&self) -> Option<Instant> {
        *self.took_over_at.lock()
    }

    pub(super) fn take_over(&self) {
        *self.took_over_at.lock() = Some(Instant::now());
    }

    pub(super) fn set(&self, term: Term) {
        *self.term.lock() = term;
        let leads = !matches!(term, Term::None);
        self.leading
            .send_if_modified(|leading| std::mem::replace(leading, leads) != leads);
    }
}

impl Fence for Leadership {
    /// Each write looks at the clock itself, so writes stop in time even if the election's task does not get to run.
    fn may_write(&self) -> bool {
        match *self.term.lock() {
            Term::None => false,
            Term::Until(end) => Instant::now() < end,
            Term::Unlimited => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_fence_closes_at_the_end_of_the_term_by_itself() {
        let leadership = Leadership::default();
        assert!(!leadership.may_write());
        leadership.set(Term::Until(Instant::now() + Duration::from_secs(10)));
        tokio::time::advance(Duration::from_millis(9999)).await;
        assert!(leadership.may_write());
        tokio::time::advance(Duration::from_millis(1)).await;
        assert!(!leadership.may_write());
    }
}
