//! What an outside system holds stays the same, unless the spec asks for something else.

use std::collections::BTreeSet;

use kubewright_internal::json::{Difference, differences, entries};
use serde_json::{Value, json};

use crate::explore::rules::{Problem, problem};

#[derive(Clone, Default)]
pub(in crate::explore) struct OutsideResources {
    /// What it held when all was last ready.
    held: Value,
    /// How many edits there have been since.
    edits: usize,
}

impl OutsideResources {
    pub(in crate::explore) fn edited(&mut self) {
        self.edits += 1;
    }

    pub(in crate::explore) fn keep_only_what_is_in(&mut self, now: &Value) {
        self.held = common(&self.held, now);
    }

    pub(super) fn all_is_ready(&mut self, held: Value) {
        *self = Self { held, edits: 0 };
    }

    pub(in crate::explore) fn losses(&self, now: &Value, generated: &BTreeSet<String>) -> Vec<Problem> {
        let is_a_loss = |it: &Difference| match self.edits {
            _ if holds_nothing(&it.old) => false,
            0 => true,
            // An edit may change a resource's settings or remove it, but not put another in its place.
            1 => generated.contains(&it.path) && !it.new.is_null(),
            // One may have removed it, and a second one asked for it again.
            _ => false,
        };
        let all = differences(&json!({"outside": self.held}), &json!({"outside": now}));
        let lost = all.into_iter().filter(is_a_loss);
        lost.map(|it| problem(it.path, format!("is {}, and was {}", it.new, it.old)))
            .collect()
    }
}

/// A step of the test's own may have emptied it.
fn holds_nothing(value: &Value) -> bool {
    value.is_null() || (value.is_object() && entries(value).all(|(_, part)| holds_nothing(part)))
}

fn common(old: &Value, new: &Value) -> Value {
    if old.is_object() {
        return entries(old)
            .map(|(name, part)| (name.clone(), common(part, &new[name])))
            .collect();
    }
    if old == new { old.clone() } else { Value::Null }
}
