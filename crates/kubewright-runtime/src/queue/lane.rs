//! Keys that wait in order, where the namespaces take turns. Pure.

use std::collections::{HashMap, VecDeque};

use crate::model::Key;

/// A key's place in a lane.
pub(super) struct QueuedKey {
    pub(super) key: Key,
    pub(super) ticket: u64,
}

#[derive(Default)]
pub(super) struct Lane {
    /// The namespaces that have places, with the next to be served first. Keys with no namespace share the empty name.
    turns: VecDeque<String>,
    places: HashMap<String, VecDeque<QueuedKey>>,
}

impl Lane {
    pub(super) fn push(&mut self, place: QueuedKey) {
        let namespace = place.key.namespace().unwrap_or_default();
        match self.places.get_mut(namespace) {
            Some(places) => places.push_back(place),
            None => {
                self.turns.push_back(namespace.to_owned());
                self.places.insert(namespace.to_owned(), [place].into());
            }
        }
    }

    /// The first place of the next namespace that `may_go`. One that may not keeps its turn.
    pub(super) fn pop(&mut self, may_go: impl Fn(&str) -> bool) -> Option<QueuedKey> {
        let next = self.turns.iter().position(|namespace| may_go(namespace))?;
        let namespace = self.turns.remove(next)?;
        let places = self.places.get_mut(&namespace)?;
        let place = places.pop_front();
        if places.is_empty() {
            self.places.remove(&namespace);
        } else {
            self.turns.push_back(namespace);
        }
        place
    }
}
