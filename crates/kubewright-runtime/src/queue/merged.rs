//! Wakes that wait for more of their kind, so that one pass serves them all. Pure.

use std::collections::{BTreeSet, HashMap};

use tokio::time::Instant;

use crate::model::{Cause, Key, Patience};

struct MergedWake {
    cause: Cause,
    due: Instant,
    /// It is put off no further than this.
    latest: Instant,
}

#[derive(Default)]
pub(super) struct MergedWakes {
    by_key: HashMap<Key, MergedWake>,
    by_time: BTreeSet<(Instant, Key)>,
}

impl MergedWakes {
    pub(super) fn add(&mut self, key: &Key, cause: Cause, patience: Patience, now: Instant) {
        let (due, latest) = (now + patience.least, now + patience.most);
        let mut wake = self.take(key).unwrap_or(MergedWake { cause, due, latest });
        wake.latest = wake.latest.min(latest);
        wake.due = wake.due.max(due).min(wake.latest);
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
    use std::time::Duration;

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
                let [least, most] = [2, 10].map(Duration::from_secs);
                wakes.add(&key, Cause::Changed, Patience { least, most }, now);
            }
        }
        assert_eq!(woken_at, [10, 14]);
    }
}
