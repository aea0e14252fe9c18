//! Wakes that wait for more of their kind, so that one pass serves them all. Pure.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use crate::model::{Cause, Key};

/// However many more come, a wake waits no longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

struct MergedWake {
    cause: Cause,
    since: Instant,
    due: Instant,
}

#[derive(Default)]
pub(super) struct MergedWakes {
    by_key: HashMap<Key, MergedWake>,
    by_time: BTreeSet<(Instant, Key)>,
}

impl MergedWakes {
    pub(super) fn add(&mut self, key: &Key, cause: Cause, delay: Duration, now: Instant) {
        let mut wake = self.take(key).unwrap_or(MergedWake {
            cause,
            since: now,
            due: now,
        });
        wake.due = wake.due.max(now + delay).min(wake.since + LONGEST_WAIT);
        self.by_time.insert((wake.due, key.clone()));
        self.by_key.insert(key.clone(), wake);
    }

    fn take(&mut self, key: &Key) -> Option<MergedWake> {
        let wake = self.by_key.remove(key)?;
        self.by_time.remove(&(wake.due, key.clone()));
        Some(wake)
    }

    /// A pass that starts now sees what the key was to be woken for.
    pub(super) fn remove(&mut self, key: &Key) {
        self.take(key);
    }

    /// The cause and the time of the key's wake.
    pub(super) fn get(&self, key: &Key) -> Option<(&Cause, Instant)> {
        self.by_key.get(key).map(|wake| (&wake.cause, wake.due))
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.by_time.first().map(|(due, _)| *due)
    }

    pub(super) fn pop_due(&mut self, now: Instant) -> Option<(Key, Cause)> {
        let (_, key) = self.by_time.first().filter(|(due, _)| *due <= now)?.clone();
        self.take(&key).map(|wake| (key, wake.cause))
    }

    pub(super) fn len(&self) -> usize {
        self.by_key.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wake_is_put_off_by_the_next_but_not_for_ever() {
        let (start, key) = (Instant::now(), Key::new(None, "a"));
        let mut wakes = MergedWakes::default();
        let mut woken_at = Vec::new();
        for second in 0..20 {
            let now = start + Duration::from_secs(second);
            woken_at.extend(wakes.pop_due(now).map(|_| second));
            if second < 13 {
                wakes.add(&key, Cause::Changed, Duration::from_secs(2), now);
            }
        }
        assert_eq!(woken_at, [10, 14]);
    }
}
