//! Who is woken by a change in one cache.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;

use super::Change;
use super::readers::{ControllerId, Query, Readers, ReconcileRequest};
use crate::model::{Cause, Key, ManagerHash, Object, Patience, Version};

/// From this many other Targets or controllers on, what one writes on an object that they share wakes them only once the writes
/// have paused. They are likely to write it too, and each of those would wake all the rest.
const MANY_WRITERS: usize = 3;
const PAUSE_IN_WRITES: Patience = Patience {
    least: Duration::from_secs(1),
    most: Duration::from_secs(10),
};
/// A workload's controller writes several statuses within moments of each other, and one pass is enough for them all.
const AFTER_A_CHILDS_STATUS: Patience = Patience::of(Duration::from_millis(100));

/// How a controller is asked for a pass. It is called under the cache's lock, so it must be quick and read no cache.
pub(crate) trait Wake: Send + Sync {
    fn wake(&self, key: &Key, cause: Cause);

    /// Like `wake`, together with the wakes that follow it.
    fn wake_later(&self, key: &Key, cause: Cause, patience: Patience);
}

/// What the objects of a cache are to a controller.
#[derive(Clone)]
pub(crate) enum WatchRole {
    /// A change wakes the object itself. If the author has a filter, the change is sent to that instead, through a
    /// channel, so that it does not run under the cache's lock.
    Targets { filter: Option<UnboundedSender<Change>> },
    /// A change wakes the Target that the object's owner annotation names, unless that names another subscriber than this manager.
    Children(ManagerHash),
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

struct Parent {
    controller: ControllerId,
    observers: Vec<Observer>,
}

/// Who makes a write.
#[derive(Clone, Copy)]
pub(crate) struct WritingPass<'a> {
    pub(crate) request: &'a ReconcileRequest,
    /// Whether it sets `Fields`, as the object's other readers may do too.
    pub(crate) sets_fields: bool,
}

struct Woken {
    request: ReconcileRequest,
    cause: Cause,
    patience: Option<Patience>,
}

/// A write that has been sent and not answered. The watch can report it before the response arrives, and only the
/// response says which version is the writer's own. Until then, the writer's wake-ups for that object are put aside.
struct OpenWrite {
    writer: ReconcileRequest,
    sets_fields: bool,
    deferred: Vec<DeferredWake>,
}

struct DeferredWake {
    woken: Woken,
    /// The version that the change led to, or `None` for a deletion.
    version: Option<Version>,
}

#[derive(Default)]
pub(super) struct EventHandlers {
    observers: Vec<Observer>,
    wakers: HashMap<ControllerId, Arc<dyn Wake>>,
    /// The controllers whose Targets the objects are, each with its filter.
    of_targets: Vec<(ControllerId, Option<UnboundedSender<Change>>)>,
    /// Those whose children they may be.
    parents: HashMap<ManagerHash, Parent>,
    pub(super) readers: Readers,
    /// By the key of the object that is being written.
    open_writes: HashMap<Key, Vec<OpenWrite>>,
}

impl EventHandlers {
    pub(super) fn observe(&mut self, observer: Observer) {
        self.observers.push(observer);
    }

    /// Like `observe`, for the changes that wake the controller of this manager as a child's.
    pub(super) fn observe_children(&mut self, manager: ManagerHash, observer: Observer) {
        if let Some(parent) = self.parents.get_mut(&manager) {
            parent.observers.push(observer);
        }
    }

    /// To subscribe to children a second time changes nothing.
    pub(super) fn subscribe(&mut self, controller: ControllerId, role: WatchRole, waker: Arc<dyn Wake>) {
        self.wakers.insert(controller, waker);
        match role {
            WatchRole::Targets { filter } => self.of_targets.push((controller, filter)),
            WatchRole::Children(manager) => {
                let observers = Vec::new();
                self.parents.entry(manager).or_insert(Parent { controller, observers });
            }
            WatchRole::Readable => {}
        }
    }

    /// A manager that no subscriber has is a former one, from which any may inherit.
    pub(super) fn may_be_child_of(&self, manager: ManagerHash, child: &Object) -> bool {
        child.marked_by == manager || !self.parents.contains_key(&child.marked_by)
    }

    pub(super) fn begin_write(&mut self, key: &Key, writer: WritingPass<'_>) {
        let write = OpenWrite {
            writer: writer.request.clone(),
            sets_fields: writer.sets_fields,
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
                self.wake(wake.woken);
            }
        }
    }

    /// `lookups` are the index queries whose answers the change affects.
    pub(super) fn notify(&mut self, change: &Change, lookups: &[Query], kind: &Arc<str>, phase: Phase) {
        for observer in &self.observers {
            observer(change, phase);
        }
        let mut woken = self.targets_of(change, phase);
        woken.extend(self.readers_of(&change.key, lookups, kind));
        self.merge_among_writers(change, &mut woken);
        woken.extend(self.parents_of(change, kind, phase));
        for mut woken in woken {
            if phase == Phase::Loading {
                woken.cause = Cause::Start;
            }
            let mut writes = self.open_writes.get_mut(&change.key).into_iter().flatten();
            match writes.find(|write| write.writer == woken.request) {
                Some(write) => {
                    let version = change.new.as_ref().map(|new| new.version.clone());
                    write.deferred.push(DeferredWake { woken, version });
                }
                None => self.wake(woken),
            }
        }
    }

    /// The Targets that the changed object is. A change for a filter is sent to it here.
    fn targets_of(&self, change: &Change, phase: Phase) -> Vec<Woken> {
        let mut woken = Vec::new();
        for (controller, filter) in &self.of_targets {
            let target = Woken::now(*controller, &change.key, Cause::Changed);
            // A filter could not tell the Target's own write from another's, so that does not go through it.
            if let Some(filter) = filter
                && phase == Phase::Watching
                && !self.writes_to(&change.key).any(|write| write.writer == target.request)
            {
                // The receiver goes only when the runtime ends.
                let _ = filter.send(change.clone());
            } else {
                woken.push(target);
            }
        }
        woken
    }

    /// The Targets that the changed object is or was a child of. Their controllers' observers are called here.
    fn parents_of(&self, change: &Change, kind: &Arc<str>, phase: Phase) -> Vec<Woken> {
        let versions = change.old.as_ref().zip(change.new.as_ref());
        let is_a_status = versions.is_some_and(|(old, new)| new.differs_only_in_status_from(old));
        let patience = is_a_status.then_some(AFTER_A_CHILDS_STATUS);
        let mut woken = Vec::new();
        for child in change.old.iter().chain(&change.new) {
            let Some(owner) = &child.owner else { continue };
            let parents = match self.parents.get(&child.marked_by) {
                Some(parent) => vec![parent],
                None => self.parents.values().collect(),
            };
            for Parent { controller, observers } in parents {
                observers.iter().for_each(|observer| observer(change, phase));
                let cause = Cause::Child(kind.clone(), change.key.clone());
                woken.push(Woken {
                    patience,
                    ..Woken::now(*controller, owner, cause)
                });
            }
        }
        woken
    }

    fn readers_of(&mut self, key: &Key, lookups: &[Query], kind: &Arc<str>) -> Vec<Woken> {
        if self.readers.is_empty() {
            return Vec::new();
        }
        let mut plain = vec![Query::Object(key.clone()), Query::List(None)];
        plain.extend(key.namespace().map(|it| Query::List(Some(it.to_owned()))));
        let writers = Vec::from_iter(self.writes_to(key).map(|write| write.writer.clone()));
        let mut woken = Vec::new();
        for query in plain.iter().chain(lookups) {
            let (requests, delay) = self.readers.woken_for(query, &writers, Instant::now());
            woken.extend(requests.into_iter().map(|request| Woken {
                request,
                cause: Cause::Read(kind.clone(), key.clone()),
                patience: (!delay.is_zero()).then_some(Patience::of(delay)),
            }));
        }
        woken
    }

    /// Puts off the wakes for a finalizer, a note, a status or `Fields` that one of many writers has set.
    fn merge_among_writers(&self, change: &Change, woken: &mut [Woken]) {
        let Some((old, new)) = change.old.as_ref().zip(change.new.as_ref()) else {
            return;
        };
        let is_ours = self.writes_to(&change.key).next().is_some();
        let sets_fields = self.writes_to(&change.key).any(|write| write.sets_fields);
        let has_the_same_spec = old.generation == new.generation && old.terminating == new.terminating;
        let may_wait = |woken: &&mut Woken| match woken.cause {
            Cause::Changed => is_ours && has_the_same_spec,
            _ => sets_fields,
        };
        let patient = Vec::from_iter(woken.iter_mut().filter(may_wait));
        // The writer itself is among them.
        if patient.len() > MANY_WRITERS {
            for woken in patient {
                woken.patience.get_or_insert(PAUSE_IN_WRITES);
            }
        }
    }

    fn writes_to(&self, key: &Key) -> impl Iterator<Item = &OpenWrite> {
        self.open_writes.get(key).into_iter().flatten()
    }

    /// For a change to the cache as a whole, as when its kind comes or goes.
    pub(super) fn wake_readers(&self) {
        for reader in self.readers.all() {
            self.wake(Woken::now(reader.controller, &reader.key, Cause::Start));
        }
    }

    /// See [`Readers::of_namespace`].
    pub(super) fn wake_readers_in(&self, namespace: Option<&str>) {
        for reader in self.readers.of_namespace(namespace) {
            self.wake(Woken::now(reader.controller, &reader.key, Cause::Start));
        }
    }

    fn wake(
        &self,
        Woken {
            request,
            cause,
            patience,
        }: Woken,
    ) {
        match (self.wakers.get(&request.controller), patience) {
            (Some(waker), None) => waker.wake(&request.key, cause),
            (Some(waker), Some(patience)) => waker.wake_later(&request.key, cause, patience),
            (None, _) => {}
        }
    }
}

impl Woken {
    fn now(controller: ControllerId, key: &Key, cause: Cause) -> Self {
        let key = key.clone();
        Self {
            request: ReconcileRequest { controller, key },
            cause,
            patience: None,
        }
    }
}
