//! Which key runs next. Pure: the caller supplies the time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::key::Key;

/// While both lanes have work, one pass in this many comes from the background lane.
const BACKGROUND_SHARE: u32 = 8;
/// Longer delays are cut to this, so that adding one to the time cannot overflow.
const LONGEST_DELAY: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// Why a pass runs. When several causes coincide, the first real change is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Start,
    Resync,
    Changed,
    Child(Arc<str>, Key),
    Read(Arc<str>, Key),
    Retry,
    Recheck,
    Reconnected,
    /// It was put off, to slow a fight down.
    Held,
    Triggered,
    AllTriggered,
    Action(Arc<str>),
}

impl Cause {
    fn is_background(&self) -> bool {
        matches!(self, Self::Start | Self::Resync | Self::AllTriggered)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start => f.write_str("start"),
            Self::Resync => f.write_str("resync"),
            Self::Changed => f.write_str("changed"),
            Self::Child(kind, key) => write!(f, "child:{kind}/{key}"),
            Self::Read(kind, key) => write!(f, "read:{kind}/{key}"),
            Self::Retry => f.write_str("retry"),
            Self::Recheck => f.write_str("recheck"),
            Self::Reconnected => f.write_str("reconnected"),
            Self::Held => f.write_str("held"),
            Self::Triggered | Self::AllTriggered => f.write_str("trigger"),
            Self::Action(name) => write!(f, "action:{name}"),
        }
    }
}

/// What follows a pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Idle,
    Recheck(Duration),
    /// After a failure. It counts towards the backoff.
    Retry(Duration),
    /// Like `Retry`, and cut short when the API server answers again.
    Offline(Duration),
    /// The pass was put off.
    Held(Duration),
    /// Only a change runs it again.
    Stalled,
    /// The pass was cut off, so it is still owed.
    Cancelled,
}

#[derive(Default)]
struct Entry {
    wanted: Option<(Cause, Instant)>,
    /// Tells this key's current place in a lane from places that it has left.
    ticket: u64,
    running_since: Option<Instant>,
    timer: Option<(Instant, Cause)>,
    failures: u32,
    stalled: bool,
}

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
    /// Changes, then the background.
    lanes: [VecDeque<(Key, u64)>; 2],
    timers: BTreeSet<(Instant, Key)>,
    tickets: u64,
    changes_in_a_row: u32,
    pub(crate) adds: u64,
}

impl Schedule {
    pub(crate) fn wake(&mut self, key: &Key, cause: Cause, now: Instant) {
        let entry = self.entries.entry(key.clone()).or_default();
        if cause == Cause::Resync && (entry.stalled || entry.failures > 0) {
            return;
        }
        match &mut entry.wanted {
            Some((known, _)) if known.is_background() && !cause.is_background() => *known = cause,
            Some(_) => return,
            None => {
                entry.wanted = Some((cause, now));
                self.adds += 1;
            }
        }
        self.enqueue(key);
    }

    fn enqueue(&mut self, key: &Key) {
        let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.running_since.is_none()) else { return };
        if let Some((cause, _)) = &entry.wanted {
            self.tickets += 1;
            entry.ticket = self.tickets;
            self.lanes[usize::from(cause.is_background())].push_back((key.clone(), entry.ticket));
        }
    }

    pub(crate) fn pop(&mut self, now: Instant) -> Option<Turn> {
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            let (_, key) = self.timers.pop_first()?;
            if let Some((_, cause)) = self.entries.get_mut(&key).and_then(|entry| entry.timer.take()) {
                self.wake(&key, cause, now);
            }
        }
        let order = if self.changes_in_a_row + 1 >= BACKGROUND_SHARE { [1, 0] } else { [0, 1] };
        order.into_iter().find_map(|lane| self.pop_lane(lane, now))
    }

    fn pop_lane(&mut self, lane: usize, now: Instant) -> Option<Turn> {
        while let Some((key, ticket)) = self.lanes[lane].pop_front() {
            let Some(entry) = self.entries.get_mut(&key).filter(|entry| entry.ticket == ticket) else { continue };
            let Some((cause, since)) = entry.wanted.take() else { continue };
            entry.running_since = Some(now);
            if let Some((due, _)) = entry.timer.take() {
                self.timers.remove(&(due, key.clone()));
            }
            self.changes_in_a_row = if lane == 0 { self.changes_in_a_row.saturating_add(1) } else { 0 };
            return Some(Turn { key, cause, waited: now - since, failures: entry.failures });
        }
        None
    }

    pub(crate) fn finish(&mut self, key: &Key, next: &Next, now: Instant) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.running_since = None;
        entry.stalled = *next == Next::Stalled;
        let failed = entry.failures.saturating_add(1);
        let (failures, timer) = match *next {
            Next::Idle | Next::Stalled => (0, None),
            Next::Recheck(delay) => (0, Some((delay, Cause::Recheck))),
            Next::Retry(delay) => (failed, Some((delay, Cause::Retry))),
            Next::Offline(delay) => (failed, Some((delay, Cause::Reconnected))),
            Next::Held(delay) => (entry.failures, Some((delay, Cause::Held))),
            Next::Cancelled => (entry.failures, Some((Duration::ZERO, Cause::Start))),
        };
        entry.failures = failures;
        entry.timer = timer.map(|(delay, cause)| (now + delay.min(LONGEST_DELAY), cause));
        if let Some((due, _)) = &entry.timer {
            self.timers.insert((*due, key.clone()));
        } else if entry.wanted.is_none() && !entry.stalled {
            self.entries.remove(key);
        }
        self.enqueue(key);
    }

    /// Whether and why the key will run, and in how long if it waits for a timer.
    pub(crate) fn outlook(&self, key: &Key, now: Instant) -> (&'static str, Option<Cause>, Option<Duration>) {
        match self.entries.get(key) {
            Some(Entry { running_since: Some(_), .. }) => ("running", None, None),
            Some(Entry { wanted: Some((cause, _)), .. }) => ("queued", Some(cause.clone()), None),
            Some(Entry { timer: Some((due, cause)), .. }) => ("scheduled", Some(cause.clone()), Some(*due - now)),
            Some(Entry { stalled: true, .. }) => ("stalled", None, None),
            _ => ("idle", None, None),
        }
    }

    pub(crate) fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// Runs the keys that failed because the API server was away.
    pub(crate) fn reconnected(&mut self, now: Instant) {
        let offline = |(_, entry): &(&Key, &Entry)| matches!(entry.timer, Some((_, Cause::Reconnected)));
        let keys: Vec<Key> = self.entries.iter().filter(offline).map(|(key, _)| key.clone()).collect();
        keys.iter().for_each(|key| self.wake(key, Cause::Reconnected, now));
    }

    /// Moves everything to the background. A new leader's backlog is mostly changes that the last one handled.
    pub(crate) fn demote(&mut self, now: Instant) {
        let [changes, background] = &mut self.lanes;
        background.iter().for_each(|place| changes.push_back(place.clone()));
        *background = std::mem::take(changes);
        self.entries.values_mut().filter_map(|entry| entry.wanted.as_mut()).for_each(|w| *w = (Cause::Start, now));
    }

    /// How many keys wait, as changes and in the background.
    pub(crate) fn depth(&self) -> [usize; 2] {
        let mut depth = [0, 0];
        for (cause, _) in self.entries.values().filter_map(|entry| entry.wanted.as_ref()) {
            depth[usize::from(cause.is_background())] += 1;
        }
        depth
    }

    pub(crate) fn running(&self, now: Instant) -> Vec<Duration> {
        self.entries.values().filter_map(|entry| Some(now - entry.running_since?)).collect()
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
        let (mut schedule, now) = (Schedule::default(), Instant::now());
        (0..3).for_each(|n| schedule.wake(&key(format!("old{n}")), Cause::Start, now));
        schedule.wake(&key("old2"), Cause::Changed, now);
        (0..9).for_each(|n| schedule.wake(&key(n), Cause::Changed, now));
        let order: Vec<String> = std::iter::from_fn(|| schedule.pop(now)).map(|turn| turn.key.to_string()).collect();
        assert_eq!(order.join(" "), "old2 0 1 2 3 4 5 old0 6 7 8 old1");
    }

    #[test]
    fn failures_count_until_a_success_and_a_resync_does_not_cut_a_backoff_or_a_stall() {
        let (mut schedule, now, second) = (Schedule::default(), Instant::now(), Duration::from_secs(1));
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
            let (mut schedule, mut now) = (Schedule::default(), Instant::now());
            let (mut owed, mut running) = (HashSet::new(), Vec::new());
            for step in 0..600 {
                let (busy, delay) = (step < 300, Duration::from_millis(random.u64(..50)));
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
