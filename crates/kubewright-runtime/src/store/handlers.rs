//! Who is woken by a change in one cache.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tokio::sync::mpsc::UnboundedSender;

use super::{Change, IndexId};
use crate::model::{Cause, IndexValue, Key, Version};

/// How a controller is asked for a pass. It is called under the cache's lock, so it must be quick and read no cache.
pub(crate) trait Wake: Send + Sync {
    fn wake(&self, key: &Key, cause: Cause);
}

/// A controller's place among those of its runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ControllerId(pub(crate) usize);

/// One Target of one controller.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ReconcileRequest {
    pub(crate) controller: ControllerId,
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
        index: IndexId,
        value: IndexValue,
        namespace: Option<String>,
    },
    /// Whether the cluster serves the kind. It finds no objects.
    Served,
}

impl Query {
    pub(crate) fn namespace(&self) -> Option<&str> {
        match self {
            Self::Object(key) => key.namespace(),
            Self::List(namespace) | Self::Indexed { namespace, .. } => namespace.as_deref(),
            Self::Served => None,
        }
    }
}

/// What the objects of a cache are to a controller.
#[derive(Clone)]
pub(crate) enum WatchRole {
    /// A change wakes the object itself. If the author has a filter, the change is sent to that instead, through a
    /// channel, so that it does not run under the cache's lock.
    Targets { filter: Option<UnboundedSender<Change>> },
    /// A change wakes the Target that the object's owner annotation names.
    Children,
    /// A change wakes only the Targets whose last pass read the object.
    Readable,
}

/// Whether a change is something that happened, or only something that the cache now knows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// A watch's first list arrived, or the watch was closed. The passes for this wait behind those for real changes.
    Loading,
    Watching,
}

/// Hears of each change before anyone is woken. It is called under the cache's lock, like [`Wake`].
pub(super) type Observer = Box<dyn Fn(&Change, Phase) + Send + Sync>;

struct Subscriber {
    controller: ControllerId,
    role: WatchRole,
    waker: Arc<dyn Wake>,
}

/// A write that has been sent and not answered. The watch can report it before the response arrives, and only the
/// response says which version is the writer's own. Until then, the writer's wake-ups for that object are put aside.
struct OpenWrite {
    writer: ReconcileRequest,
    deferred: Vec<DeferredWake>,
}

struct DeferredWake {
    cause: Cause,
    /// The version that the change led to, or `None` for a deletion.
    version: Option<Version>,
}

#[derive(Default)]
pub(super) struct EventHandlers {
    observers: Vec<Observer>,
    subscribers: Vec<Subscriber>,
    readers: HashMap<Query, HashSet<ReconcileRequest>>,
    /// By the key of the object that is being written.
    open_writes: HashMap<Key, Vec<OpenWrite>>,
}

impl EventHandlers {
    pub(super) fn observe(&mut self, observer: Observer) {
        self.observers.push(observer);
    }

    pub(super) fn subscribe(&mut self, controller: ControllerId, role: WatchRole, waker: Arc<dyn Wake>) {
        self.subscribers.push(Subscriber {
            controller,
            role,
            waker,
        });
    }

    pub(super) fn has_subscriber(&self, controller: ControllerId) -> bool {
        self.subscribers.iter().any(|it| it.controller == controller)
    }

    pub(super) fn register(&mut self, query: Query, reader: &ReconcileRequest) {
        self.readers.entry(query).or_default().insert(reader.clone());
    }

    pub(super) fn unregister(&mut self, query: &Query, reader: &ReconcileRequest) {
        let Some(readers) = self.readers.get_mut(query) else {
            return;
        };
        readers.remove(reader);
        if readers.is_empty() {
            self.readers.remove(query);
        }
    }

    pub(super) fn begin_write(&mut self, key: &Key, writer: &ReconcileRequest) {
        let write = OpenWrite {
            writer: writer.clone(),
            deferred: Vec::new(),
        };
        self.open_writes.entry(key.clone()).or_default().push(write);
    }

    /// Wakes the writer for each change that happened meanwhile and that `is_own` does not claim.
    pub(super) fn end_write(
        &mut self,
        key: &Key,
        writer: &ReconcileRequest,
        is_own: impl Fn(Option<&Version>) -> bool,
    ) {
        let Some(writes) = self.open_writes.get_mut(key) else {
            return;
        };
        let Some(place) = writes.iter().position(|write| write.writer == *writer) else {
            return;
        };
        let write = writes.swap_remove(place);
        if writes.is_empty() {
            self.open_writes.remove(key);
        }
        for wake in write.deferred {
            if !is_own(wake.version.as_ref()) {
                self.wake(writer, wake.cause);
            }
        }
    }

    /// `lookups` are the index queries whose answers the change affects.
    pub(super) fn notify(&mut self, change: &Change, lookups: &[Query], kind: &Arc<str>, phase: Phase) {
        for observer in &self.observers {
            observer(change, phase);
        }
        let mut woken = self.subscribers_of(change, kind, phase);
        for reader in self.readers_of(&change.key, lookups) {
            woken.push((reader, Cause::Read(kind.clone(), change.key.clone())));
        }
        for (request, cause) in woken {
            let cause = if phase == Phase::Loading { Cause::Start } else { cause };
            let mut writes = self.open_writes.get_mut(&change.key).into_iter().flatten();
            match writes.find(|write| write.writer == request) {
                Some(write) => {
                    let version = change.new.as_ref().map(|new| new.version.clone());
                    write.deferred.push(DeferredWake { cause, version });
                }
                None => self.wake(&request, cause),
            }
        }
    }

    /// The Targets that the changed object is, or is a child of. A change for a filter is sent to it here.
    fn subscribers_of(&self, change: &Change, kind: &Arc<str>, phase: Phase) -> Vec<(ReconcileRequest, Cause)> {
        let mut woken = Vec::new();
        for Subscriber { controller, role, .. } in &self.subscribers {
            let target = |key: &Key| ReconcileRequest {
                controller: *controller,
                key: key.clone(),
            };
            match role {
                WatchRole::Targets { filter } => {
                    let target = target(&change.key);
                    // A filter could not tell the Target's own write from another's, so that does not go through it.
                    if let Some(filter) = filter
                        && phase == Phase::Watching
                        && !self.is_writing(&target, &change.key)
                    {
                        // The receiver goes only when the runtime ends.
                        let _ = filter.send(change.clone());
                    } else {
                        woken.push((target, Cause::Changed));
                    }
                }
                WatchRole::Children => {
                    for owner in change
                        .old
                        .iter()
                        .chain(&change.new)
                        .filter_map(|child| child.owner.as_ref())
                    {
                        woken.push((target(owner), Cause::Child(kind.clone(), change.key.clone())));
                    }
                }
                WatchRole::Readable => {}
            }
        }
        woken
    }

    fn readers_of(&self, key: &Key, lookups: &[Query]) -> Vec<ReconcileRequest> {
        if self.readers.is_empty() {
            return Vec::new();
        }
        let plain = [
            Query::Object(key.clone()),
            Query::List(key.namespace().map(str::to_owned)),
            Query::List(None),
        ];
        plain
            .iter()
            .chain(lookups)
            .filter_map(|query| self.readers.get(query))
            .flatten()
            .cloned()
            .collect()
    }

    fn is_writing(&self, request: &ReconcileRequest, key: &Key) -> bool {
        self.open_writes
            .get(key)
            .into_iter()
            .flatten()
            .any(|write| write.writer == *request)
    }

    /// For a change to the cache as a whole: its kind came or went, or a namespace did.
    pub(super) fn wake_readers(&self) {
        for reader in self.readers.values().flatten() {
            self.wake(reader, Cause::Start);
        }
    }

    fn wake(&self, request: &ReconcileRequest, cause: Cause) {
        if let Some(subscriber) = self.subscribers.iter().find(|it| it.controller == request.controller) {
            subscriber.waker.wake(&request.key, cause);
        }
    }
}
