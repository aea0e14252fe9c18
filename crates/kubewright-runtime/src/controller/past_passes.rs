//! The last few passes of each object, for `explain`.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use kubewright_internal::explanation::{PassEnd, PastPass};
use tokio::time::Instant;

use crate::model::{Cause, Key, text};
use crate::pass::decide::ending::Verdict;

const PASSES: usize = 8;
const MESSAGE_LIMIT: usize = 400;
const OBJECTS: usize = 1024;

struct PastEntry {
    ended: Instant,
    took: Duration,
    cause: Cause,
    result: PassEnd,
    /// It is empty if all is well.
    message: Box<str>,
}

#[derive(Default)]
pub(super) struct PastPasses(HashMap<Key, VecDeque<PastEntry>>);

impl PastPasses {
    pub(super) fn add(&mut self, key: &Key, cause: Cause, verdict: &Verdict, took: Duration, ended: Instant) {
        if self.0.len() >= OBJECTS {
            self.forget_half();
        }
        let passes = self.0.entry(key.clone()).or_insert_with(|| VecDeque::with_capacity(1));
        if passes.len() == PASSES {
            passes.pop_front();
        }
        let message = text::truncate(&verdict.message, MESSAGE_LIMIT).into();
        passes.push_back(PastEntry {
            ended,
            took,
            cause,
            result: verdict.state.pass_end(),
            message,
        });
    }

    /// The healthy objects go first, and among equals, those that ran longest ago.
    fn forget_half(&mut self) {
        let rank = |passes: &VecDeque<PastEntry>| passes.back().map(|last| (!last.message.is_empty(), last.ended));
        let mut ranked: Vec<_> = self.0.iter().map(|(key, passes)| (rank(passes), key.clone())).collect();
        let (lower_half, _, _) = ranked.select_nth_unstable(OBJECTS / 2);
        for (_, key) in lower_half {
            self.0.remove(key);
        }
    }

    /// Whether the last pass ended in the same way.
    pub(super) fn has_last_ended_as(&self, key: &Key, verdict: &Verdict) -> bool {
        let last = self.0.get(key).and_then(VecDeque::back);
        let message = text::truncate(&verdict.message, MESSAGE_LIMIT);
        last.is_some_and(|last| last.result == verdict.state.pass_end() && *last.message == *message)
    }

    /// The latest comes first.
    pub(super) fn of(&self, key: &Key, now: Instant) -> Vec<PastPass> {
        let describe = |entry: &PastEntry| PastPass {
            seconds_ago: (now - entry.ended).as_secs_f64(),
            seconds: entry.took.as_secs_f64(),
            cause: entry.cause.to_string(),
            result: entry.result,
            message: entry.message.to_string(),
        };
        self.0.get(key).into_iter().flatten().rev().map(describe).collect()
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.0.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pass::decide::ending::Ending;

    #[test]
    fn it_is_bounded_and_forgets_healthy_objects_first() {
        let mut passes = PastPasses::default();
        let now = Instant::now();
        let stuck = Key::new(None, "stuck");
        for _ in 0..20 {
            passes.add(
                &stuck,
                Cause::Retry,
                &Ending::Failed("x".repeat(9999).into()).verdict(),
                Duration::ZERO,
                now,
            );
        }
        for n in 1..9999 {
            let key = Key::new(None, &n.to_string());
            passes.add(
                &key,
                Cause::Start,
                &Ending::Released.verdict(),
                Duration::ZERO,
                now + Duration::from_secs(n),
            );
        }
        assert!(passes.0.len() <= OBJECTS);
        let kept: usize = passes.of(&stuck, now).iter().map(|past| past.message.len()).sum();
        assert_eq!(kept, PASSES * MESSAGE_LIMIT);
    }
}
