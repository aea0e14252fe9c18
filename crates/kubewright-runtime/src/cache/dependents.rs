//! Who is woken by a change in one cache.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Change, Object, Version};
use crate::controller::queue::Queue;
use crate::controller::schedule::Cause;
use crate::key::Key;

/// One Target of one controller.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Dependent {
    pub(crate) controller: usize,
    pub(crate) key: Key,
}

/// Something that a pass read, whether or not it was there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Query {
    Object(Key),
    /// Every object in a namespace, or everywhere.
    List(Option<String>),
}

/// How a controller uses a cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Target,
    Owner,
    Reader,
}

#[derive(Default)]
pub(super) struct Dependents {
    subscribers: Vec<(usize, Role, Arc<Queue>)>,
    readers: HashMap<Query, HashSet<Dependent>>,
    /// Writes under way, each with the changes that its writer has not been woken for yet: the watch can report a write
    /// before its response arrives, and only the response says which version is the writer's own.
    writes: HashMap<Key, Vec<(Dependent, Vec<(Cause, Option<Version>)>)>>,
}

impl Dependents {
    pub(super) fn subscribe(&mut self, controller: usize, role: Role, queue: &Arc<Queue>) {
        if !self.subscribers.iter().any(|(c, r, _)| (*c, *r) == (controller, role)) {
            self.subscribers.push((controller, role, queue.clone()));
        }
    }

    pub(super) fn register(&mut self, query: Query, reader: &Dependent) {
        self.readers.entry(query).or_default().insert(reader.clone());
    }

    pub(super) fn unregister(&mut self, query: &Query, reader: &Dependent) {
        if self.readers.get_mut(query).is_some_and(|readers| readers.remove(reader) && readers.is_empty()) {
            self.readers.remove(query);
        }
    }

    pub(super) fn begin_write(&mut self, key: &Key, writer: &Dependent) {
        self.writes.entry(key.clone()).or_default().push((writer.clone(), Vec::new()));
    }

    /// Wakes the writer for each change that happened meanwhile and that `is_own` does not claim.
    pub(super) fn end_write(&mut self, key: &Key, writer: &Dependent, is_own: impl Fn(Option<&Version>) -> bool) {
        let Some(writes) = self.writes.get_mut(key) else { return };
        let held = writes.iter().position(|(who, _)| who == writer).map(|index| writes.swap_remove(index).1);
        if writes.is_empty() {
            self.writes.remove(key);
        }
        for (cause, _) in held.into_iter().flatten().filter(|(_, version)| !is_own(version.as_ref())) {
            self.wake(writer, cause);
        }
    }

    /// `initial` marks the first list, whose objects wait behind real changes.
    pub(super) fn notify(&mut self, change: &Change, kind: &Arc<str>, initial: bool) {
        let mut woken: Vec<(Dependent, Cause)> = Vec::new();
        let owners = || change.old.iter().chain(&change.new).filter_map(|object: &Arc<Object>| object.owner.clone());
        for &(controller, role, _) in &self.subscribers {
            match role {
                Role::Target => woken.push((Dependent { controller, key: change.key.clone() }, Cause::Changed)),
                Role::Owner => woken.extend(
                    owners().map(|key| (Dependent { controller, key }, Cause::Child(kind.clone(), change.key.clone()))),
                ),
                Role::Reader => {}
            }
        }
        if !self.readers.is_empty() {
            let namespace = change.key.namespace().map(str::to_owned);
            let queries = [Query::Object(change.key.clone()), Query::List(namespace), Query::List(None)];
            let readers = queries.iter().filter_map(|query| self.readers.get(query)).flatten();
            woken.extend(readers.map(|reader| (reader.clone(), Cause::Read(kind.clone(), change.key.clone()))));
        }
        for (dependent, cause) in woken {
            let cause = if initial { Cause::Start } else { cause };
            match self.writes.get_mut(&change.key).into_iter().flatten().find(|(writer, _)| *writer == dependent) {
                Some((_, held)) => held.push((cause, change.new.as_ref().map(|new| new.version.clone()))),
                None => self.wake(&dependent, cause),
            }
        }
    }

    fn wake(&self, dependent: &Dependent, cause: Cause) {
        if let Some((_, _, queue)) =
            self.subscribers.iter().find(|(controller, ..)| *controller == dependent.controller)
        {
            queue.wake(&dependent.key, cause);
        }
    }
}
