//! Notices an object that is rewritten again and again although its Target has not changed, and slows that down.
//! Pure: the caller supplies the time.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::Instant;

use crate::model::{Key, ObjectId};

/// The same write, made this often at any pace, is reported.
const REPEATS: u32 = 5;
/// From this many rewrites on, the next one is held back. Unless they are all the same, they count only if each comes
/// within `GAP` of the earliest time that it could.
const ROUNDS: u32 = 12;
const GAP: Duration = Duration::from_secs(10);
/// How long a write is remembered. It is long enough for a rival that runs once a day.
const MEMORY: Duration = Duration::from_secs(25 * 3600);
/// With more streaks than this, those of a single write are not remembered for that long.
const STREAKS: usize = 4096;
const FIRST_HOLD: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// The most series that the metric may have. Fields and managers are named by others, so they need a limit.
const SERIES: usize = 32;

/// One write, as far as is needed to tell whether another repeats it.
pub(crate) struct Rewrite {
    pub(crate) contest: Contest,
    /// The Target's.
    pub(crate) generation: Option<i64>,
    /// A hash of what is written.
    pub(crate) content: u64,
    /// Whether its pass repeats one that failed. New input may have caused that one, and would explain a new value.
    pub(crate) is_a_second_try: bool,
}

/// What one Target keeps writing.
#[derive(Clone)]
pub(crate) struct Contest {
    pub(crate) target: Key,
    /// `None` for the Target's own status and finalizers.
    pub(crate) object: Option<ObjectId>,
}

/// The recent rewrites of one object.
#[derive(Clone, Copy)]
pub(crate) struct Streak {
    generation: Option<i64>,
    content: u64,
    /// How many in a row had this content.
    pub(crate) repeats: u32,
    /// How many in a row came quickly.
    quick: u32,
    /// No rewrite is made before this.
    free_at: Instant,
}

impl Streak {
    pub(crate) fn is_a_fight(&self) -> bool {
        self.repeats >= REPEATS || self.quick >= ROUNDS
    }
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
    /// By Target, and then by the object of the [`Contest`].
    streaks: HashMap<Key, HashMap<Option<ObjectId>, Streak>>,
    purged_at: Option<Instant>,
    /// How many writes each dispute has cost.
    pub(crate) writes: BTreeMap<Dispute, u64>,
}

impl Fights {
    fn last(&self, contest: &Contest) -> Option<&Streak> {
        self.streaks.get(&contest.target)?.get(&contest.object)
    }

    /// The streak that this write would make.
    pub(crate) fn streak_after(&self, rewrite: &Rewrite, now: Instant) -> Streak {
        let mut streak = Streak {
            generation: rewrite.generation,
            content: rewrite.content,
            repeats: 1,
            quick: 1,
            free_at: now,
        };
        let last = self.last(&rewrite.contest);
        let Some(last) = last.filter(|last| last.generation == rewrite.generation && now < last.free_at + MEMORY)
        else {
            return streak;
        };
        let is_the_same = last.content == rewrite.content;
        let is_a_status = rewrite.contest.object.is_none();
        if is_the_same && !is_a_status {
            streak.repeats = last.repeats.saturating_add(1);
        }
        // A status that differs from the last one is reporting progress, as in a rollout.
        let may_differ = is_a_status || rewrite.is_a_second_try;
        if now < last.free_at + GAP && (is_the_same || !may_differ) {
            streak.quick = last.quick.saturating_add(1);
        }
        streak.free_at += hold_after(streak.repeats.max(streak.quick));
        streak
    }

    pub(crate) fn count(&mut self, rewrite: Rewrite, now: Instant) -> Streak {
        self.purge(now);
        let streak = self.streak_after(&rewrite, now);
        let Contest { target, object } = rewrite.contest;
        self.streaks.entry(target).or_default().insert(object, streak);
        streak
    }

    /// Takes note of a write that new input explains. If it is another write, the earlier ones are explained too.
    pub(crate) fn excuse(&mut self, rewrite: &Rewrite) {
        let Contest { target, object } = &rewrite.contest;
        if let Some(streaks) = self.streaks.get_mut(target)
            && streaks.get(object).is_some_and(|last| last.content != rewrite.content)
        {
            streaks.remove(object);
        }
    }

    pub(crate) fn forget(&mut self, target: &Key) {
        self.streaks.remove(target);
    }

    /// The counts of writes stay, as their metric may only rise.
    pub(crate) fn forget_all(&mut self) {
        self.streaks = HashMap::new();
    }

    /// Forgets the streaks that have ended, now and then.
    fn purge(&mut self, now: Instant) {
        if self.purged_at.is_some_and(|then| now <= then + GAP) {
            return;
        }
        let is_crowded = self.streaks.values().map(HashMap::len).sum::<usize>() > STREAKS;
        self.streaks.retain(|_, streaks| {
            streaks.retain(|object, streak| {
                let lasts = object.is_some() && (streak.repeats > 1 || !is_crowded);
                now < streak.free_at + if lasts { MEMORY } else { GAP }
            });
            !streaks.is_empty()
        });
        self.streaks.shrink_to_fit();
        self.purged_at = Some(now);
    }

    pub(crate) fn count_dispute(&mut self, mut dispute: Dispute) {
        if self.writes.len() >= SERIES && !self.writes.contains_key(&dispute) {
            dispute.field = "other".to_owned();
            dispute.manager = "other".to_owned();
        }
        *self.writes.entry(dispute).or_default() += 1;
    }

    /// How long the next rewrite must wait. After a new generation none does.
    pub(crate) fn hold_on(&self, contest: &Contest, generation: Option<i64>, now: Instant) -> Option<Duration> {
        let streak = self.last(contest)?;
        (now < streak.free_at && streak.generation == generation).then(|| streak.free_at - now)
    }

    /// How long the Target's next pass must wait, because of a fight over the Target itself.
    pub(crate) fn hold(&self, target: &Key, generation: Option<i64>, now: Instant) -> Option<Duration> {
        let contest = Contest {
            target: target.clone(),
            object: None,
        };
        self.hold_on(&contest, generation, now)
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

    /// Makes 20 writes, `pause` seconds apart. Returns the first that is reported, and the holds in seconds.
    fn fight(is_a_status: bool, pause: u64, change: impl Fn(u64) -> (i64, u64)) -> (Option<u64>, Vec<u64>) {
        let mut fights = Fights::default();
        let mut now = Instant::now();
        let target = Key::new(None, "a");
        let child = ObjectId {
            site: None,
            kind: "A".into(),
            key: target.clone(),
        };
        let contest = Contest {
            target: target.clone(),
            object: (!is_a_status).then_some(child),
        };
        let (mut reported, mut holds) = (None, Vec::new());
        for round in 1..=20 {
            let (generation, content) = change(round);
            let rewrite = Rewrite {
                contest: contest.clone(),
                generation: Some(generation),
                content,
                is_a_second_try: false,
            };
            if fights.count(rewrite, now).is_a_fight() {
                reported.get_or_insert(round);
            }
            let hold = fights.hold_on(&contest, Some(generation), now);
            assert_eq!(fights.hold_on(&contest, Some(-1), now), None);
            assert_eq!(
                fights.hold(&target, Some(generation), now),
                hold.filter(|_| is_a_status)
            );
            now += hold.unwrap_or_default() + Duration::from_secs(pause);
            holds.extend(hold.map(|hold| hold.as_secs()));
        }
        (reported, holds)
    }

    const HOLDS: [u64; 9] = [1, 2, 4, 8, 16, 32, 60, 60, 60];

    #[test]
    fn the_same_write_to_a_child_is_a_fight_at_any_pace() {
        for pause in [0, 15, 24 * 3600] {
            assert_eq!(fight(false, pause, |_| (1, 0)), (Some(5), HOLDS.into()));
        }
    }

    #[test]
    fn second_tries_are_a_fight_only_if_they_write_the_same() {
        let target = Key::new(None, "a");
        let child = ObjectId {
            site: None,
            kind: "A".into(),
            key: target.clone(),
        };
        let is_reported = |content: fn(u64) -> u64| {
            let mut fights = Fights::default();
            (1..=20).any(|round| {
                let rewrite = Rewrite {
                    contest: Contest {
                        target: target.clone(),
                        object: Some(child.clone()),
                    },
                    generation: Some(1),
                    content: content(round),
                    is_a_second_try: true,
                };
                fights.count(rewrite, Instant::now()).is_a_fight()
            })
        };
        assert!(is_reported(|_| 0));
        assert!(!is_reported(|round| round));
    }

    #[test]
    fn other_writes_are_a_fight_only_if_they_come_quickly() {
        assert_eq!(fight(false, 1, |n| (1, n)), (Some(12), HOLDS.into()));
        assert_eq!(fight(true, 1, |_| (1, 0)), (Some(12), HOLDS.into()));
        for innocent in [
            fight(false, 11, |n| (1, n)),
            fight(false, 0, |n| (n as i64, 0)),
            fight(true, 11, |_| (1, 0)),
            fight(true, 0, |n| (1, n)),
        ] {
            assert_eq!(innocent, (None, Vec::new()));
        }
    }

    #[test]
    fn a_target_that_has_gone_takes_its_fights_along_and_leaves_the_others() {
        let (mut fights, now) = (Fights::default(), Instant::now());
        let rewrite = |name| Rewrite {
            contest: Contest {
                target: Key::new(None, name),
                object: None,
            },
            generation: Some(1),
            content: 0,
            is_a_second_try: false,
        };
        for _ in 0..ROUNDS {
            fights.count(rewrite("gone"), now);
            fights.count(rewrite("here"), now);
        }
        fights.forget(&Key::new(None, "gone"));
        assert!(!fights.streak_after(&rewrite("gone"), now).is_a_fight());
        assert!(fights.streak_after(&rewrite("here"), now).is_a_fight());
        fights.forget_all();
        assert!(fights.streaks.is_empty());
    }
}
