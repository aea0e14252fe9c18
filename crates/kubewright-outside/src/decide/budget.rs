//! How often one account may be called. The caller supplies the time.
//!
//! A pass that is over the budget does not wait, which would hold a worker. It gets a time at which to come back.

use std::time::Duration;

use tokio::time::Instant;

/// An account that has been idle can be given this much time's worth of calls at once.
const BURST: Duration = Duration::from_secs(2);
/// Polls leave the rest of that to users' edits.
const BACKGROUND_BURST: Duration = Duration::from_secs(1);

pub(crate) struct Budget {
    interval: Duration,
    /// When the calls so far would have ended, had they been evenly spaced.
    spent_until: Instant,
    /// The last time that was given out to come back at, for changes and for background passes.
    line_ends: [Instant; 2],
}

impl Budget {
    pub(crate) fn new(calls_per_second: u32, now: Instant) -> Self {
        Self {
            interval: Duration::from_secs(1) / calls_per_second.max(1),
            spent_until: now,
            line_ends: [now; 2],
        }
    }

    pub(crate) fn has_room(&self, is_background: bool, now: Instant) -> bool {
        self.spent_until - now < if is_background { BACKGROUND_BURST } else { BURST }
    }

    /// Counts a call, and says how long that has to wait.
    pub(crate) fn spend(&mut self, now: Instant) -> Duration {
        self.spent_until = self.spent_until.max(now) + self.interval;
        (self.spent_until - now).saturating_sub(BURST)
    }

    /// When to come back, which is after `least`. Those who were sent away return no faster than they can be served.
    pub(crate) fn place_in_line(&mut self, is_background: bool, least: Duration, now: Instant) -> Duration {
        let end = &mut self.line_ends[usize::from(is_background)];
        *end = (*end).max(now + least) + self.interval;
        *end - now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polls_leave_room_for_edits_and_calls_beyond_the_burst_are_spaced() {
        let now = Instant::now();
        let mut budget = Budget::new(10, now);
        let mut admitted = |is_background| {
            let calls = std::iter::from_fn(|| budget.has_room(is_background, now).then(|| budget.spend(now)));
            Vec::from_iter(calls)
        };
        assert_eq!([admitted(true), admitted(false)], [[Duration::ZERO; 10]; 2]);
        assert_eq!([0; 2].map(|_| budget.spend(now).as_millis()), [100, 200]);
        let places = [true, true, false].map(|it| budget.place_in_line(it, Duration::ZERO, now).as_millis());
        assert_eq!(places, [100, 200, 100]);
    }
}
