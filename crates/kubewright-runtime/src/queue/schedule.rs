//! Which key runs next. Pure: the caller supplies the time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use kubewright_internal::explanation::{NextPass, QueueState};
use tokio::time::Instant;

use crate::model::{Cause, Key};

/// While both lanes have work, one pass in this many comes from the background lane.
const BACKGROUND_SHARE: u32 = 8;
/// Longer delays are cut to this, so that adding one to the time cannot overflow.
const LONGEST_DELAY: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// What follows a pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Idle,
    Recheck(Duration),
    /// After a failure. It counts towards the backoff.
    Retry(Duration),
    /// Like `Retry`, and cut short when the API server answers again.
    Offline(Duration),
    /// The pass, or one of its writes, was put off to slow a fight down.
    Held(Duration),
    /// Only a change runs it again.
    Stalled,
    /// Like `Stalled`, and it also runs again after this long.
    StalledFor(Duration),
    /// The pass was cut off, so it is still owed.
    Cancelled,
}

impl Next {
    pub(crate) fn is_stall(&self) -> bool {
        matches!(self, Self::Stalled | Self::StalledFor(_))
    }
}

/// A pass that is owed, but has not started.
struct Wanted {
    cause: Cause,
    since: Instant,
}

/// A pass that will be owed later.
struct Timer {
    due: Instant,
    cause: Cause,
}

/// What is known of one key. A key with nothing to remember has no entry.
#[derive(Default)]
struct Entry {
    wanted: Option<Wanted>,
    /// The number of the key's current place in a lane. Places with another number are ones that it has left.
    ticket: u64,
    running_since: Option<Instant>,
    timer: Option<Timer>,
    /// How many passes have failed in a row.
    failures: u32,
    stalled: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lane {
    Changes,
    Background,
}

impl Lane {
    fn of(cause: &Cause) -> Self {
        if cause.is_background() {
            Self::Background
        } else {
            Self::Changes
        }
    }
}

/// A key's place in a lane.
struct Place {
    key: Key,
    ticket: u64,
}

/// How many keys wait in each lane.
#[derive(Default)]
pub(crate) struct Depth {
    pub(crate) changes: usize,
    pub(crate) background: usize,
}

/// A key whose pass is to start now.
pub(crate) struct Turn {
    pub(crate) key: Key,
    pub(crate) cause: Cause,
    pub(crate) waited: Duration,
    /// Failures in a row before this pass.
    pub(crate) failures: u32,
}

#[derive(Default)]
pub(crate) struct Schedule {
    entries: HashMap<Key, Entry>,
    changes: VecDeque<Place>,
    background: VecDeque<Place>,
    timers: BTreeSet<(Instant, Key)>,
    last_ticket: u64,
    changes_in_a_row: u32,
    /// How often a key has come to be wanted, for the metrics.
    pub(crate) adds: u64,
}

impl Schedule {
    /// Asks for a pass. If one is running for this key, the new one follows it.
    pub(crate) fn wake(&mut self, key: &Key, cause: Cause, now: Instant) {
        let entry = self.entries.entry(key.clone()).or_default();
        if cause == Cause::Resync && (entry.stalled || entry.failures > 0) {
            return;
        }
        match &mut entry.wanted {
            Some(wanted) if wanted.cause.is_background() && !cause.is_background() => wanted.cause = cause,
            Some(_) => return,
            None => {
                entry.wanted = Some(Wanted { cause, since: now });
                self.adds += 1;
            }
        }
        self.enqueue(key);
    }

    fn lane(&mut self, lane: Lane) -> &mut VecDeque<Place> {
        match lane {
            Lane::Changes => &mut self.changes,
            Lane::Background => &mut self.background,
        }
    }

    /// Gives the key a new place at the end of its lane, if it is wanted and not running.
    fn enqueue(&mut self, key: &Key) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let Some(wanted) = &entry.wanted else { return };
        if entry.running_since.is_some() {
            return;
        }
        self.last_ticket += 1;
        entry.ticket = self.last_ticket;
        let lane = Lane::of(&wanted.cause);
        let place = Place {
            key: key.clone(),
            ticket: entry.ticket,
        };
        self.lane(lane).push_back(place);
    }

    /// Takes the next key that is due. The caller must hand it back with `finish`.
    pub(crate) fn pop(&mut self, now: Instant) -> Option<Turn> {
        while self.next_timer().is_some_and(|due| due <= now) {
            let (_, key) = self.timers.pop_first()?;
            if let Some(timer) = self.entries.get_mut(&key).and_then(|entry| entry.timer.take()) {
                self.wake(&key, timer.cause, now);
            }
        }
        let order = if self.changes_in_a_row.saturating_add(1) >= BACKGROUND_SHARE {
            [Lane::Background, Lane::Changes]
        } else {
            [Lane::Changes, Lane::Background]
        };
        order.into_iter().find_map(|lane| self.pop_lane(lane, now))
    }

    fn pop_lane(&mut self, lane: Lane, now: Instant) -> Option<Turn> {
        while let Some(Place { key, ticket }) = self.lane(lane).pop_front() {
            let Some(entry) = self.entries.get_mut(&key).filter(|entry| entry.ticket == ticket) else {
                continue;
            };
            let Some(wanted) = entry.wanted.take() else { continue };
            entry.running_since = Some(now);
            if let Some(timer) = entry.timer.take() {
                self.timers.remove(&(timer.due, key.clone()));
            }
            self.changes_in_a_row = match lane {
                Lane::Changes => self.changes_in_a_row.saturating_add(1),
                Lane::Background => 0,
            };
            return Some(Turn {
                key,
                cause: wanted.cause,
                waited: now - wanted.since,
                failures: entry.failures,
            });
        }
        None
    }

    pub(crate) fn finish(&mut self, key: &Key, next: &Next, now: Instant) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.running_since = None;
        entry.stalled = next.is_stall();
        entry.failures = match next {
            Next::Idle | Next::Stalled | Next::StalledFor(_) | Next::Recheck(_) => 0,
            Next::Retry(_) | Next::Offline(_) => entry.failures.saturating_add(1),
            Next::Held(_) | Next::Cancelled => entry.failures,
        };
        let after = |delay: Duration, cause| {
            Some(Timer {
                due: now + delay.min(LONGEST_DELAY),
                cause,
            })
        };
        entry.timer = match *next {
            Next::Idle | Next::Stalled => None,
            Next::Recheck(delay) | Next::StalledFor(delay) => after(delay, Cause::Recheck),
            Next::Retry(delay) => after(delay, Cause::Retry),
            Next::Offline(delay) => after(delay, Cause::Reconnected),
            Next::Held(delay) => after(delay, Cause::Held),
            Next::Cancelled => after(Duration::ZERO, Cause::Start),
        };
        if let Some(timer) = &entry.timer {
            self.timers.insert((timer.due, key.clone()));
        } else if entry.wanted.is_none() && !entry.stalled {
            self.entries.remove(key);
        }
        self.enqueue(key);
    }

    /// Whether, why and when the key will run.
    pub(crate) fn next_pass(&self, key: &Key, now: Instant) -> NextPass {
        let only = |state| NextPass {
            state,
            cause: None,
            in_seconds: None,
        };
        match self.entries.get(key) {
            Some(Entry {
                running_since: Some(_), ..
            }) => only(QueueState::Running),
            Some(Entry {
                wanted: Some(wanted), ..
            }) => NextPass {
                cause: Some(wanted.cause.to_string()),
                ..only(QueueState::Queued)
            },
            Some(Entry {
                stalled: true, timer, ..
            }) => NextPass {
                in_seconds: timer.as_ref().map(|timer| (timer.due - now).as_secs_f64()),
                ..only(QueueState::Stalled)
            },
            Some(Entry { timer: Some(timer), .. }) => NextPass {
                state: QueueState::Scheduled,
                cause: Some(timer.cause.to_string()),
                in_seconds: Some((timer.due - now).as_secs_f64()),
            },
            _ => only(QueueState::Idle),
        }
    }

    pub(crate) fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// Runs the keys that failed because the API server was away.
    pub(crate) fn reconnected(&mut self, now: Instant) {
        let was_offline = |entry: &Entry| {
            entry
                .timer
                .as_ref()
                .is_some_and(|timer| timer.cause == Cause::Reconnected)
        };
        let keys: Vec<Key> = self
            .entries
            .iter()
            .filter(|(_, entry)| was_offline(entry))
            .map(|(key, _)| key.clone())
            .collect();
        for key in keys {
            self.wake(&key, Cause::Reconnected, now);
        }
    }

    /// Moves everything to the background. A new leader's backlog is mostly changes that the last one handled.
    pub(crate) fn demote(&mut self, now: Instant) {
        self.changes.append(&mut self.background);
        self.background = std::mem::take(&mut self.changes);
        for wanted in self.entries.values_mut().filter_map(|entry| entry.wanted.as_mut()) {
            *wanted = Wanted {
                cause: Cause::Start,
                since: now,
            };
        }
    }

    pub(crate) fn depth(&self) -> Depth {
        let mut depth = Depth::default();
        for wanted in self.entries.values().filter_map(|entry| entry.wanted.as_ref()) {
            match Lane::of(&wanted.cause) {
                Lane::Changes => depth.changes += 1,
                Lane::Background => depth.background += 1,
            }
        }
        depth
    }

    /// How long each running pass has been running.
    pub(crate) fn running(&self, now: Instant) -> Vec<Duration> {
        self.entries
            .values()
            .filter_map(|entry| Some(now - entry.running_since?))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn key(name: impl ToString) -> Key {
        Key::new(None, &name.to_string())
    }

    #[test]
    fn changes_go_first_and_the_background_is_not_starved() {
        let mut schedule = Schedule::default();
        let now = Instant::now();
        for n in 0..3 {
            schedule.wake(&key(format!("old{n}")), Cause::Start, now);
        }
        schedule.wake(&key("old2"), Cause::Changed, now);
        for n in 0..9 {
            schedule.wake(&key(n), Cause::Changed, now);
        }
        let order: Vec<String> = std::iter::from_fn(|| schedule.pop(now))
            .map(|turn| turn.key.to_string())
            .collect();
        assert_eq!(order.join(" "), "old2 0 1 2 3 4 5 old0 6 7 8 old1");
    }

    #[test]
    fn failures_count_until_a_success_and_a_resync_does_not_cut_a_backoff_or_a_stall() {
        let mut schedule = Schedule::default();
        let now = Instant::now();
        let second = Duration::from_secs(1);
        schedule.wake(&key("a"), Cause::Start, now);
        assert_eq!(schedule.pop(now).unwrap().failures, 0);
        schedule.finish(&key("a"), &Next::Retry(second), now);
        schedule.wake(&key("a"), Cause::Resync, now);
        assert!(schedule.pop(now).is_none());
        assert_eq!(schedule.pop(now + second).unwrap().failures, 1);
        schedule.finish(&key("a"), &Next::Recheck(Duration::MAX), now);
        schedule.wake(&key("a"), Cause::Changed, now);
        assert_eq!(schedule.pop(now).unwrap().failures, 0);
        schedule.finish(&key("a"), &Next::Stalled, now);
        schedule.wake(&key("a"), Cause::Resync, now);
        assert!(schedule.pop(now + second).is_none() && schedule.next_timer().is_none());
    }

    #[test]
    fn no_wake_is_lost_and_no_key_runs_twice_at_once() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut schedule = Schedule::default();
            let mut now = Instant::now();
            let mut owed = HashSet::new();
            let mut running = Vec::new();
            for step in 0..600 {
                let busy = step < 300;
                let delay = Duration::from_millis(random.u64(..50));
                now += Duration::from_millis(5);
                match random.u8(..7) {
                    0 | 1 if busy => {
                        let key = key(random.u8(..5));
                        schedule.wake(&key, if random.bool() { Cause::Changed } else { Cause::Start }, now);
                        owed.insert(key);
                    }
                    2 if busy => schedule.demote(now),
                    3 | 4 if !running.is_empty() => {
                        let key = running.swap_remove(random.usize(..running.len()));
                        let endings = [Next::Idle, Next::Retry(delay), Next::Recheck(delay), Next::Cancelled];
                        let next = &endings[if busy { random.usize(..4) } else { 0 }];
                        schedule.finish(&key, next, now);
                        owed.extend((*next != Next::Idle).then_some(key));
                    }
                    _ => {
                        if let Some(turn) = schedule.pop(now) {
                            assert!(!running.contains(&turn.key), "seed {seed}: {} runs twice", turn.key);
                            assert!(owed.remove(&turn.key), "seed {seed}: {} runs for no reason", turn.key);
                            running.push(turn.key);
                        }
                    }
                }
            }
            assert!(owed.is_empty() && schedule.entries.is_empty(), "seed {seed}: {owed:?}");
        }
    }
}
