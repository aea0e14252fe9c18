//! Who is woken by a change in one cache.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;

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
    /// The objects under one value of one index, in a namespace or everywhere.
    Indexed {
        index: usize,
        value: Option<String>,
        namespace: Option<String>,
    },
}

/// How a controller uses a cache. The author's filters and mappers are fed through a channel, so that they never run
/// under the cache's lock.
#[derive(Clone)]
pub(crate) enum Role {
    Target {
        filter: Option<UnboundedSender<Change>>,
    },
    Owner,
    Reader,
    Mapper(UnboundedSender<Change>),
    /// It hears of each change before anyone is woken, under the cache's lock.
    Observer(Arc<dyn Fn(&Change) + Send + Sync>),
}

/// A change that a writer has not been woken for yet, and the version that it led to.
type Held = (Cause, Option<Version>);

#[derive(Default)]
pub(super) struct Dependents {
    subscribers: Vec<(usize, Role, Arc<Queue>)>,
    readers: HashMap<Query, HashSet<Dependent>>,
    /// Writes under way. The watch can report a write before its response arrives, and only the response says which
    /// version is the writer's own.
    writes: HashMap<Key, Vec<(Dependent, Vec<Held>)>>,
}

impl Dependents {
    pub(super) fn subscribe(&mut self, controller: usize, role: Role, queue: &Arc<Queue>) {
        self.subscribers.push((controller, role, queue.clone()));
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

    /// `indexed` are the index lookups that the change affects. `initial` marks a first list, whose objects wait behind
    /// real changes.
    pub(super) fn notify(&mut self, change: &Change, indexed: Vec<Query>, kind: &Arc<str>, initial: bool) {
        let (key, mut woken) = (&change.key, Vec::new());
        let owners = || change.old.iter().chain(&change.new).filter_map(|object: &Arc<Object>| object.owner.clone());
        for (controller, role, _) in &self.subscribers {
            let at = |key| Dependent { controller: *controller, key };
            let is_writing =
                || self.writes.get(key).into_iter().flatten().any(|(writer, _)| *writer == at(key.clone()));
            match role {
                Role::Target { filter: Some(filter) } if !initial && !is_writing() => drop(filter.send(change.clone())),
                Role::Target { .. } => woken.push((at(key.clone()), Cause::Changed)),
                Role::Owner => woken.extend(owners().map(|owner| (at(owner), Cause::Child(kind.clone(), key.clone())))),
                Role::Mapper(mapper) if !initial => drop(mapper.send(change.clone())),
                Role::Observer(observe) => observe(change),
                Role::Mapper(_) | Role::Reader => {}
            }
        }
        if !self.readers.is_empty() {
            let plain =
                [Query::Object(key.clone()), Query::List(key.namespace().map(str::to_owned)), Query::List(None)];
            let readers = plain.iter().chain(&indexed).filter_map(|query| self.readers.get(query)).flatten();
            woken.extend(readers.map(|reader| (reader.clone(), Cause::Read(kind.clone(), key.clone()))));
        }
        for (dependent, cause) in woken {
            let cause = if initial { Cause::Start } else { cause };
            match self.writes.get_mut(key).into_iter().flatten().find(|(writer, _)| *writer == dependent) {
                Some((_, held)) => held.push((cause, change.new.as_ref().map(|new| new.version.clone()))),
                None => self.wake(&dependent, cause),
            }
        }
    }

    /// For a change to the cache as a whole: its kind came or went, or a namespace did.
    pub(super) fn wake_readers(&self) {
        self.readers.values().flatten().for_each(|reader| self.wake(reader, Cause::Start));
    }

    fn wake(&self, dependent: &Dependent, cause: Cause) {
        if let Some((_, _, queue)) =
            self.subscribers.iter().find(|(controller, ..)| *controller == dependent.controller)
        {
            queue.wake(&dependent.key, cause);
        }
    }
}
