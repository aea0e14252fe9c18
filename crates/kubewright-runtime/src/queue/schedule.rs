//! Which key runs next. Pure: the caller supplies the time.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use kubewright_internal::explanation::{NextPass, QueueState};
use tokio::time::Instant;

use super::lane::{Lane, QueuedKey};
use super::merged::MergedWakes;
use super::workers::{Capacity, Running, Workers};
use crate::model::{Cause, Key, Patience};

/// While other lanes have work too, one pass in this many comes from the background lane.
const BACKGROUND_SHARE: u32 = 8;
/// And one in this many from the lane of the failing objects.
const FAILING_SHARE: u32 = 4;
/// A pass that takes this long to fail has its object count as failing, even when that changes.
const SLOW: Duration = Duration::from_secs(1);
/// Longer delays are cut to this, so that adding one to the time cannot overflow.
const LONGEST_DELAY: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// What follows a pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Idle,
    Recheck(Duration),
    /// Like `Recheck`, behind the passes for real changes.
    Poll(Duration),
    /// The pass gave way, as a budget was used up. It is still owed, for this cause.
    Deferred(Duration, Cause),
    /// After a failure. It counts towards the backoff.
    Retry(Duration),
    /// After a cleanup that waits. That is no failure, so it has a backoff of its own.
    Wait(Duration),
    /// Like `Retry`, but no failure of the object's. It is cut short when the API server answers again.
    Offline(Duration),
    /// Like `Offline`, for a key whose pass had to wait for a cache. That pass is still owed, for this cause.
    PutOff(Duration, Cause),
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
struct KeyState {
    wanted: Option<Wanted>,
    /// The number of the key's current place in a lane. Places with another number are ones that it has left.
    ticket: u64,
    timer: Option<Timer>,
    /// The change that caused the last pass, if that was put off.
    put_off: Option<Cause>,
    /// How many passes have failed in a row.
    failures: u32,
    /// How many passes have ended with a cleanup that waits.
    waits: u32,
    /// How many passes in a row could not be done, for a reason that is not the object's.
    interruptions: u32,
    failed_slowly: bool,
    stalled: bool,
    /// Whether its last pass was put off, and so is still owed.
    deferred: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Priority {
    Change,
    /// See `workers.rs`.
    Failing,
    Background,
}

/// Whether any real change is a better cause than this.
fn is_routine(cause: &Cause) -> bool {
    cause.is_background() || matches!(cause, Cause::Retry | Cause::Recheck)
}

impl KeyState {
    /// The cause of the next pass, given the latest reason to run it. A change that was put off is kept unless new input
    /// has come since, because a pass for a child neither repeats a refused write nor overrides the hold of a fight.
    fn cause<'a>(&'a self, latest: &'a Cause) -> &'a Cause {
        let adds_nothing = is_routine(latest) || matches!(latest, Cause::Reconnected | Cause::Child(..));
        self.put_off.as_ref().filter(|_| adds_nothing).unwrap_or(latest)
    }

    fn priority(&self) -> Option<Priority> {
        let cause = &self.wanted.as_ref()?.cause;
        Some(if self.failed_slowly || *cause == Cause::Retry {
            Priority::Failing
        } else if is_routine(cause) {
            Priority::Background
        } else {
            Priority::Change
        })
    }
}

/// How many keys wait in each lane.
#[derive(Default)]
pub(crate) struct Depth {
    pub(crate) changes: usize,
    pub(crate) background: usize,
}

/// A key whose pass is to start now.
pub(crate) struct WorkItem {
    pub(crate) key: Key,
    pub(crate) cause: Cause,
    pub(crate) waited: Duration,
    /// Failures in a row before this pass.
    pub(crate) failures: u32,
    /// Those and the interruptions since, which together decide the delay after another interruption.
    pub(crate) setbacks: u32,
    /// The passes before this one that ended with a cleanup that waits.
    pub(crate) waits: u32,
}

#[derive(Default)]
pub(crate) struct Schedule {
    entries: HashMap<Key, KeyState>,
    /// By priority.
    lanes: [Lane; 3],
    /// For each lane, how many passes have started since its last.
    passed_over: [u32; 3],
    workers: Workers,
    timers: BTreeSet<(Instant, Key)>,
    merged: MergedWakes,
    /// The keys whose timer a reconnection cuts short.
    interrupted: BTreeSet<Key>,
    last_ticket: u64,
    is_closed: bool,
    /// How often a key has come to be wanted, for the metrics.
    pub(crate) adds: u64,
}

impl Schedule {
    /// Asks for a pass. If one is running for this key, the new one follows it.
    pub(crate) fn wake(&mut self, key: &Key, cause: Cause, now: Instant) {
        if self.is_closed {
            return;
        }
        let entry = self.entries.entry(key.clone()).or_default();
        if cause == Cause::Resync && (entry.stalled || entry.failures > 0) {
            return;
        }
        let priority = entry.priority();
        match &mut entry.wanted {
            Some(wanted) if is_routine(&wanted.cause) && !is_routine(&cause) => wanted.cause = cause,
            Some(_) => return,
            None => {
                entry.wanted = Some(Wanted { cause, since: now });
                self.adds += 1;
            }
        }
        if entry.priority() != priority {
            self.enqueue(key);
        }
    }

    /// Like `wake`, together with the wakes that follow it.
    pub(crate) fn wake_later(&mut self, key: &Key, cause: Cause, patience: Patience, now: Instant) {
        if !self.is_closed {
            self.merged.add(key, cause, patience, now);
        }
    }

    /// Has no wake wait for others any longer.
    pub(crate) fn hurry_merged_wakes(&mut self, now: Instant) {
        while let Some((key, cause)) = self.merged.next_due().and_then(|due| self.merged.pop_due(due)) {
            self.wake(&key, cause, now);
        }
    }

    /// Gives the key a new place at the end of its lane, if it is wanted and not running.
    fn enqueue(&mut self, key: &Key) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let Some(priority) = entry.priority() else { return };
        if self.workers.0.contains_key(key) {
            return;
        }
        self.last_ticket += 1;
        entry.ticket = self.last_ticket;
        self.lanes[priority as usize].push(QueuedKey {
            key: key.clone(),
            ticket: entry.ticket,
        });
    }

    /// Takes the next key that is due and has room. The caller must hand it back with `finish`.
    pub(crate) fn pop(&mut self, capacity: Capacity, now: Instant) -> Option<WorkItem> {
        while let Some((key, cause)) = self.merged.pop_due(now) {
            self.wake(&key, cause, now);
        }
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            let (_, key) = self.timers.pop_first()?;
            if let Some(timer) = self.entries.get_mut(&key).and_then(|entry| entry.timer.take()) {
                self.wake(&key, timer.cause, now);
            }
        }
        if !self.workers.has_room(capacity) {
            return None;
        }
        let is_owed = |priority: Priority, share: u32| self.passed_over[priority as usize] >= share - 1;
        let owed = [
            (Priority::Background, BACKGROUND_SHARE),
            (Priority::Failing, FAILING_SHARE),
        ]
        .map(|(priority, share)| is_owed(priority, share).then_some(priority));
        let mut order = owed
            .into_iter()
            .flatten()
            .chain([Priority::Change, Priority::Failing, Priority::Background]);
        order.find_map(|priority| self.pop_lane(priority, capacity, now))
    }

    fn pop_lane(&mut self, priority: Priority, capacity: Capacity, now: Instant) -> Option<WorkItem> {
        let is_failing = priority == Priority::Failing;
        let barred = match self.workers.has_unreserved_room(capacity) {
            true => Vec::new(),
            false if is_failing => return None,
            false => self.workers.slow_namespaces(),
        };
        let (key, entry, wanted) = loop {
            let QueuedKey { key, ticket } =
                self.lanes[priority as usize].pop(|namespace| !barred.contains(&namespace))?;
            if let Some(entry) = self.entries.get_mut(&key).filter(|entry| entry.ticket == ticket)
                && let Some(wanted) = entry.wanted.take()
            {
                break (key, entry, wanted);
            }
        };
        if let Some(timer) = entry.timer.take() {
            self.timers.remove(&(timer.due, key.clone()));
        }
        self.interrupted.remove(&key);
        self.merged.remove(&key);
        self.passed_over = self.passed_over.map(|passes| passes.saturating_add(1));
        self.passed_over[priority as usize] = 0;
        let running = Running {
            since: now,
            is_failing,
            lingers: false,
        };
        self.workers.0.insert(key.clone(), running);
        Some(WorkItem {
            key,
            cause: entry.cause(&wanted.cause).clone(),
            waited: now - wanted.since,
            failures: entry.failures,
            setbacks: entry.failures.saturating_add(entry.interruptions),
            waits: entry.waits,
        })
    }

    pub(crate) fn is_running(&self, key: &Key) -> bool {
        self.workers.0.contains_key(key)
    }

    /// This key's pass is being kept waiting.
    pub(crate) fn lingers(&mut self, key: &Key) {
        if let Some(pass) = self.workers.0.get_mut(key) {
            pass.lingers = true;
        }
    }

    pub(crate) fn finish(&mut self, key: &Key, next: &Next, now: Instant) {
        let was_slow = self.workers.0.remove(key).is_some_and(|pass| now - pass.since >= SLOW);
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.stalled = next.is_stall();
        entry.deferred = matches!(next, Next::Deferred(..) | Next::PutOff(..));
        entry.put_off = match next {
            Next::PutOff(_, cause) if !is_routine(cause) && *cause != Cause::Reconnected => Some(cause.clone()),
            _ => None,
        };
        (entry.failures, entry.waits) = match next {
            Next::Idle | Next::Stalled | Next::StalledFor(_) | Next::Recheck(_) | Next::Poll(_) => (0, 0),
            Next::Retry(_) => (entry.failures.saturating_add(1), entry.waits),
            Next::Wait(_) => (0, entry.waits.saturating_add(1)),
            Next::Offline(_) | Next::PutOff(..) | Next::Deferred(..) | Next::Held(_) | Next::Cancelled => {
                (entry.failures, entry.waits)
            }
        };
        entry.interruptions = match next {
            Next::Offline(_) | Next::PutOff(..) => entry.interruptions.saturating_add(1),
            _ => 0,
        };
        entry.failed_slowly = match next {
            Next::Offline(_) | Next::PutOff(..) | Next::Cancelled => entry.failed_slowly,
            _ => was_slow && matches!(next, Next::Retry(_) | Next::Wait(_)),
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
            Next::Poll(delay) => after(delay, Cause::Poll),
            Next::Deferred(delay, ref cause) => after(delay, cause.clone()),
            Next::Retry(delay) | Next::Wait(delay) => after(delay, Cause::Retry),
            Next::Offline(delay) | Next::PutOff(delay, _) => after(delay, Cause::Reconnected),
            Next::Held(delay) => after(delay, Cause::Held),
            Next::Cancelled => after(Duration::ZERO, Cause::Start),
        };
        if let Some(timer) = &entry.timer {
            self.timers.insert((timer.due, key.clone()));
            if timer.cause == Cause::Reconnected {
                self.interrupted.insert(key.clone());
            }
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
            _ if self.workers.0.contains_key(key) => only(QueueState::Running),
            Some(
                entry @ KeyState {
                    wanted: Some(wanted), ..
                },
            ) => NextPass {
                cause: Some(entry.cause(&wanted.cause).to_string()),
                ..only(QueueState::Queued)
            },
            _ if let Some((cause, due)) = self.merged.get(key) => NextPass {
                state: QueueState::Scheduled,
                cause: Some(cause.to_string()),
                in_seconds: Some((due - now).as_secs_f64()),
            },
            Some(KeyState {
                stalled: true, timer, ..
            }) => NextPass {
                in_seconds: timer.as_ref().map(|timer| (timer.due - now).as_secs_f64()),
                ..only(QueueState::Stalled)
            },
            Some(entry @ KeyState { timer: Some(timer), .. }) => NextPass {
                state: QueueState::Scheduled,
                cause: Some(entry.cause(&timer.cause).to_string()),
                in_seconds: Some((timer.due - now).as_secs_f64()),
            },
            _ => only(QueueState::Idle),
        }
    }

    pub(crate) fn next_timer(&self) -> Option<Instant> {
        let timer = self.timers.first().map(|(due, _)| *due);
        timer.into_iter().chain(self.merged.next_due()).min()
    }

    /// Runs the keys that failed because the API server was away, and those that waited for a cache.
    pub(crate) fn reconnected(&mut self, now: Instant) {
        let keys = std::mem::take(&mut self.interrupted);
        for key in keys {
            self.wake(&key, Cause::Reconnected, now);
        }
    }

    /// Brings every timer forward, as if this much time had passed. A running pass is repeated, because it may be about
    /// to set a timer by the earlier time.
    pub(crate) fn skip(&mut self, time: Duration, now: Instant) {
        for (due, key) in std::mem::take(&mut self.timers) {
            let due = now + (due - now).saturating_sub(time);
            if let Some(timer) = self.entries.get_mut(&key).and_then(|entry| entry.timer.as_mut()) {
                timer.due = due;
            }
            self.timers.insert((due, key));
        }
        for key in Vec::from_iter(self.workers.0.keys().cloned()) {
            self.wake(&key, Cause::Recheck, now);
        }
    }

    /// Whether no pass is running or owed, and no write is being held back.
    pub(crate) fn is_idle(&self) -> bool {
        let is_held = |entry: &KeyState| entry.timer.as_ref().is_some_and(|timer| timer.cause == Cause::Held);
        let is_owed = |entry: &KeyState| entry.wanted.is_some() || entry.deferred || is_held(entry);
        !self.is_closed && self.workers.0.is_empty() && self.merged.len() == 0 && !self.entries.values().any(is_owed)
    }

    /// Runs each retry and recheck now. Returns false if there is none.
    pub(crate) fn hurry(&mut self, now: Instant) -> bool {
        let waiting = self.entries.iter().filter(|(_, entry)| !entry.stalled);
        let timers: Vec<(Key, Cause)> = waiting
            .filter_map(|(key, entry)| Some((key.clone(), entry.timer.as_ref()?.cause.clone())))
            .collect();
        for (key, cause) in &timers {
            self.wake(key, cause.clone(), now);
        }
        !timers.is_empty()
    }

    /// Forgets every key, and takes none until `open`. So the schedule of a standby does not grow.
    pub(crate) fn close(&mut self) {
        *self = Self {
            workers: std::mem::take(&mut self.workers),
            adds: self.adds,
            is_closed: true,
            ..Self::default()
        };
    }

    pub(crate) fn open(&mut self) {
        self.is_closed = false;
    }

    pub(crate) fn depth(&self) -> Depth {
        let mut depth = Depth {
            changes: self.merged.len(),
            background: 0,
        };
        for priority in self.entries.values().filter_map(KeyState::priority) {
            match priority {
                Priority::Change | Priority::Failing => depth.changes += 1,
                Priority::Background => depth.background += 1,
            }
        }
        depth
    }

    /// How long each running pass has been running.
    pub(crate) fn running(&self, now: Instant) -> Vec<Duration> {
        self.workers.0.values().map(|pass| now - pass.since).collect()
    }
}

#[cfg(test)]
#[path = "schedule_tests.rs"]
mod tests;
