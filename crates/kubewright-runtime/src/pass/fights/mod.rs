//! Notices an object that is rewritten again and again although its Target has not changed, and slows that down.
//! Pure: the caller supplies the time.

mod witness;

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use crate::model::{Key, ObjectId};

/// This many rewrites make a fight, if each comes within `GAP` of the earliest time that it could.
const ROUNDS: u32 = 12;
const GAP: Duration = Duration::from_secs(10);
const FIRST_HOLD: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// The most series that the metric may have. Fields and managers are named by others, so they need a limit.
const SERIES: usize = 32;

/// One write, as far as is needed to tell whether another repeats it.
struct Rewrite {
    object: ObjectId,
    /// The hash of a patch. It is 0 for an apply, since an apply that differs on every pass is a loop too.
    content: u64,
}

/// The recent rewrites of one Target.
struct Streak {
    generation: Option<i64>,
    /// For each object, the content of its last rewrite and how often that was repeated.
    rounds: HashMap<ObjectId, (u64, u32)>,
    /// No pass starts before this.
    free_at: Instant,
}

/// What a fight is about. These are the labels of its metric.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Dispute {
    pub(crate) kind: String,
    pub(crate) field: String,
    pub(crate) manager: String,
}

#[derive(Default)]
pub(crate) struct Fights {
    streaks: HashMap<Key, Streak>,
    purged_at: Option<Instant>,
    /// How many writes each dispute has cost.
    pub(crate) writes: BTreeMap<Dispute, u64>,
}

impl Fights {
    fn streak(&self, target: &Key, generation: Option<i64>, now: Instant) -> Option<&Streak> {
        self.streaks
            .get(target)
            .filter(|streak| streak.generation == generation && now < streak.free_at + GAP)
    }

    /// Whether this write would be part of a fight.
    fn would_fight(&self, target: &Key, generation: Option<i64>, rewrite: &Rewrite, now: Instant) -> bool {
        let last = self
            .streak(target, generation, now)
            .and_then(|streak| streak.rounds.get(&rewrite.object));
        last.is_some_and(|(content, rounds)| *content == rewrite.content && *rounds >= ROUNDS - 1)
    }

    fn count(&mut self, target: &Key, generation: Option<i64>, rewrite: Rewrite, now: Instant) {
        self.purge(now);
        if self.streak(target, generation, now).is_none() {
            self.streaks.remove(target);
        }
        let streak = self.streaks.entry(target.clone());
        let streak = streak.or_insert(Streak {
            generation,
            rounds: HashMap::new(),
            free_at: now,
        });
        let (content, rounds) = streak.rounds.entry(rewrite.object).or_default();
        // A status that differs from the last one is reporting progress, as in a rollout, so the count starts again.
        if *content != rewrite.content {
            *content = rewrite.content;
            *rounds = 0;
        }
        *rounds = rounds.saturating_add(1);
        streak.free_at = streak.free_at.max(now + hold_after(*rounds));
    }

    /// Forgets the streaks that have ended, now and then.
    fn purge(&mut self, now: Instant) {
        if self.purged_at.is_none_or(|then| now > then + GAP) {
            self.streaks.retain(|_, streak| now < streak.free_at + GAP);
            self.streaks.shrink_to_fit();
            self.purged_at = Some(now);
        }
    }

    fn count_dispute(&mut self, mut dispute: Dispute) {
        if self.writes.len() >= SERIES && !self.writes.contains_key(&dispute) {
            dispute.field = "other".to_owned();
            dispute.manager = "other".to_owned();
        }
        *self.writes.entry(dispute).or_default() += 1;
    }

    /// How long the Target's next pass must wait. A new generation never does.
    pub(crate) fn hold(&self, target: &Key, generation: Option<i64>, now: Instant) -> Option<Duration> {
        let streak = self.streaks.get(target)?;
        (now < streak.free_at && streak.generation == generation).then(|| streak.free_at - now)
    }
}

/// Nothing until there is a fight, and then twice as long with each round.
fn hold_after(rounds: u32) -> Duration {
    match rounds.checked_sub(ROUNDS) {
        Some(doublings) => FIRST_HOLD
            .saturating_mul(2_u32.saturating_pow(doublings))
            .min(LONGEST_HOLD),
        None => Duration::ZERO,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The hold after each of 20 writes, in seconds.
    fn holds(pause: u64, change: impl Fn(u64) -> (i64, u64)) -> Vec<u64> {
        let mut fights = Fights::default();
        let mut now = Instant::now();
        let key = Key::new(None, "a");
        let each = (0..20).map(|n| {
            let (generation, hash) = change(n);
            fights.count(
                &key,
                Some(generation),
                Rewrite {
                    object: ObjectId {
                        kind: "A".into(),
                        key: key.clone(),
                    },
                    content: hash,
                },
                now,
            );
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
