//! The last few passes of each object, for `explain`.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

use super::schedule::Cause;
use super::steps::Ending;
use crate::error::Retry;
use crate::readiness::Readiness;
use crate::{Key, text};

const PASSES: usize = 8;
const MESSAGE_LIMIT: usize = 400;
/// At this many objects, half are forgotten: first the healthy ones, and first those that ran longest ago.
const OBJECTS: usize = 1024;

pub(crate) struct Past {
    pub(crate) ended: Instant,
    pub(crate) took: Duration,
    pub(crate) cause: Cause,
    pub(crate) result: &'static str,
    /// Empty if all is well.
    pub(crate) message: Box<str>,
}

/// The result, the reason and the message.
pub(crate) fn summary(ending: &Ending) -> (&'static str, String, String) {
    let (result, reason, message) = match ending {
        Ending::Paused(annotation) => ("paused", "Paused", format!("the removal of the annotation {annotation}")),
        Ending::Reconciled(outcome, _) | Ending::Cleaning(outcome)
            if let Some((reason, message)) = &outcome.waiting =>
        {
            ("waiting", &**reason, message.clone())
        }
        Ending::Released | Ending::Cleaning(_) => ("released", "", String::new()),
        Ending::Reconciled(_, Readiness::Ready) => ("done", "", String::new()),
        Ending::Reconciled(_, Readiness::Progressing(why)) => ("done", "ChildNotReady", why.clone()),
        Ending::Reconciled(_, Readiness::Failed(why)) => ("done", "ChildFailed", why.clone()),
        Ending::Failed(error) => {
            (if error.retry == Retry::Never { "stalled" } else { "failed" }, error.reason_text(), error.to_string())
        }
    };
    (result, reason.to_owned(), message)
}

#[derive(Default)]
pub(crate) struct History(HashMap<Key, VecDeque<Past>>);

impl History {
    pub(crate) fn record(&mut self, key: &Key, cause: Cause, ending: &Ending, took: Duration, ended: Instant) {
        if self.0.len() >= OBJECTS {
            let rank = |passes: &VecDeque<Past>| passes.back().map(|last| (!last.message.is_empty(), last.ended));
            let mut ranked: Vec<_> = self.0.iter().map(|(key, passes)| (rank(passes), key.clone())).collect();
            ranked.select_nth_unstable(OBJECTS / 2).0.iter().for_each(|(_, key)| drop(self.0.remove(key)));
        }
        let (result, _, message) = summary(ending);
        let passes = self.0.entry(key.clone()).or_insert_with(|| VecDeque::with_capacity(1));
        if passes.len() == PASSES {
            passes.pop_front();
        }
        passes.push_back(Past { ended, took, cause, result, message: text::truncate(&message, MESSAGE_LIMIT).into() });
    }

    pub(crate) fn of(&self, key: &Key) -> impl DoubleEndedIterator<Item = &Past> {
        self.0.get(key).into_iter().flatten()
    }

    pub(crate) fn forget(&mut self, key: &Key) {
        self.0.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_bounded_and_forgets_healthy_objects_first() {
        let (mut history, now, stuck) = (History::default(), Instant::now(), Key::new(None, "stuck"));
        for _ in 0..20 {
            history.record(&stuck, Cause::Retry, &Ending::Failed("x".repeat(9999).into()), Duration::ZERO, now);
        }
        for n in 1..9999 {
            let later = now + Duration::from_secs(n);
            history.record(&Key::new(None, &n.to_string()), Cause::Start, &Ending::Released, Duration::ZERO, later);
        }
        assert!(history.0.len() <= OBJECTS);
        assert_eq!(history.of(&stuck).map(|past| past.message.len()).sum::<usize>(), PASSES * MESSAGE_LIMIT);
    }
}
