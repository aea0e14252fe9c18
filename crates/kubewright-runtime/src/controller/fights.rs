//! Notices an object that is rewritten again and again although its Target has not changed. Pure: the caller supplies
//! the time.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use crate::Key;

/// This many rewrites make a fight, if each comes within `GAP` of when it could.
const ROUNDS: u32 = 12;
const GAP: Duration = Duration::from_secs(10);
const FIRST_HOLD: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// The most series of the metric. The field and the manager are others' text.
const SERIES: usize = 32;

/// Which writes count as the same: the kind and key of the object, and for a status, a hash of the patch.
pub(crate) type Subject = (String, Key, u64);

struct Run {
    generation: Option<i64>,
    rounds: HashMap<Subject, u32>,
    /// No pass starts before this.
    free_at: Instant,
}

#[derive(Default)]
pub(crate) struct Fights {
    runs: HashMap<Key, Run>,
    purged_at: Option<Instant>,
    /// By kind, field and manager.
    pub(crate) counts: BTreeMap<[String; 3], u64>,
}

impl Fights {
    fn current(&self, target: &Key, generation: Option<i64>, now: Instant) -> Option<&Run> {
        self.runs.get(target).filter(|run| run.generation == generation && now < run.free_at + GAP)
    }

    /// Whether one more write would be part of a fight.
    pub(crate) fn is_near(&self, target: &Key, generation: Option<i64>, subject: &Subject, now: Instant) -> bool {
        self.current(target, generation, now)
            .and_then(|run| run.rounds.get(subject))
            .is_some_and(|rounds| rounds + 1 >= ROUNDS)
    }

    pub(crate) fn count(&mut self, target: &Key, generation: Option<i64>, subject: Subject, now: Instant) {
        if self.purged_at.is_none_or(|then| now > then + GAP) {
            self.runs.retain(|_, run| now < run.free_at + GAP);
            self.runs.shrink_to_fit();
            self.purged_at = Some(now);
        }
        if self.current(target, generation, now).is_none() {
            self.runs.remove(target);
        }
        let run = self.runs.entry(target.clone()).or_insert(Run { generation, rounds: HashMap::new(), free_at: now });
        // Another status is progress.
        run.rounds.retain(|(kind, key, hash), _| (kind, key) != (&subject.0, &subject.1) || *hash == subject.2);
        let rounds = run.rounds.entry(subject).or_default();
        *rounds = rounds.saturating_add(1);
        let hold =
            rounds.checked_sub(ROUNDS).map(|past| FIRST_HOLD.saturating_mul(1 << past.min(16)).min(LONGEST_HOLD));
        run.free_at = run.free_at.max(now + hold.unwrap_or_default());
    }

    pub(crate) fn name(&mut self, kind: String, field: &str, manager: &str) {
        let named = [kind.clone(), field.to_owned(), manager.to_owned()];
        let fits = self.counts.len() < SERIES || self.counts.contains_key(&named);
        *self.counts.entry(if fits { named } else { [kind, "other".to_owned(), "other".to_owned()] }).or_default() += 1;
    }

    /// How long the Target's next pass must wait. A new generation never does.
    pub(crate) fn hold(&self, target: &Key, generation: Option<i64>, now: Instant) -> Option<Duration> {
        self.runs
            .get(target)
            .filter(|run| now < run.free_at && run.generation == generation)
            .map(|run| run.free_at - now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hold after each of 20 writes, in seconds.
    fn holds(pause: u64, change: impl Fn(u64) -> (i64, u64)) -> Vec<u64> {
        let (mut fights, mut now, key) = (Fights::default(), Instant::now(), Key::new(None, "a"));
        let each = (0..20).map(|n| {
            let (generation, hash) = change(n);
            fights.count(&key, Some(generation), (String::new(), key.clone(), hash), now);
            assert_eq!(fights.hold(&key, Some(-1), now), None);
            let hold = fights.hold(&key, Some(generation), now).unwrap_or_default();
            now += hold + Duration::from_secs(pause);
            hold.as_secs()
        });
        each.filter(|hold| *hold > 0).collect()
    }

    #[test]
    fn only_quick_repeats_without_a_new_generation_are_held() {
        assert_eq!(holds(1, |_| (1, 0)), [1, 2, 4, 8, 16, 32, 60, 60, 60]);
        for innocent in [holds(11, |_| (1, 0)), holds(0, |n| (n as i64, 0)), holds(0, |n| (1, n))] {
            assert_eq!(innocent, [0; 0]);
        }
    }
}
