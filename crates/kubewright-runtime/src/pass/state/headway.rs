//! What a pass is writing, and when it last got further.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use tokio::time::Instant;

#[derive(Default)]
pub(crate) struct Headway(Mutex<Subjects>);

#[derive(Default)]
struct Subjects {
    /// A write that is cancelled stays here.
    under_way: BTreeSet<String>,
    ended: BTreeSet<String>,
    last_step: Option<Instant>,
}

impl Headway {
    /// `subject` names what is written. Only the first write to each is a step, so a pass that goes round in a circle makes none.
    pub(crate) fn begin(&self, subject: &str) {
        self.0.lock().under_way.insert(subject.to_owned());
    }

    pub(crate) fn end(&self, subject: &str, is_a_step: bool) {
        let mut subjects = self.0.lock();
        subjects.under_way.remove(subject);
        if is_a_step && subjects.ended.insert(subject.to_owned()) {
            subjects.last_step = Some(Instant::now());
        }
    }

    pub(crate) fn last_step(&self) -> Option<Instant> {
        self.0.lock().last_step
    }

    /// Names the writes that have not ended.
    pub(crate) fn unanswered(&self) -> Option<String> {
        let under_way = &self.0.lock().under_way;
        let first = under_way.first()?;
        Some(match under_way.len() - 1 {
            0 => first.clone(),
            others => format!("{first} and {others} more"),
        })
    }
}
