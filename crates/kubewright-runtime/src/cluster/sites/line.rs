//! The state of one connection, which its Targets, its task and its caches share.

use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::cluster::Cluster;
use crate::model::{Cause, Key};
use crate::store::{Partition, Wake};
use crate::transport::{Condition, Lifeline};

/// What a connection leads to.
#[derive(Clone)]
pub(crate) struct Arrival {
    /// It writes with the connection's own credentials, and has the mirror's caches.
    pub(crate) cluster: Arc<Cluster>,
    /// The uid of the cluster's namespace kube-system. It is empty for our own cluster.
    pub(crate) id: String,
    pub(super) namespaces_changed: Arc<Notify>,
    /// It keeps the watches running that fill the caches.
    pub(super) _watches: Arc<dyn Any + Send + Sync>,
}

/// What a connection shares with its task and its mirror.
pub(super) struct Line {
    pub(super) lifeline: Arc<Lifeline>,
    /// The condition changes, and Targets are woken, only under this lock, so no wake-up is lost.
    pub(super) state: Mutex<State>,
    pub(super) waker: Arc<dyn Wake>,
}

#[derive(Default)]
pub(super) struct State {
    /// It is kept while the cluster is down, and so are the caches.
    pub(super) arrival: Option<Arrival>,
    /// The Targets that use it, and how many stays each has.
    pub(super) targets: HashMap<Key, usize>,
    /// Those whose last pass was put off.
    pub(super) waiting: BTreeSet<Key>,
}

impl State {
    pub(super) fn announce_namespaces(&self) {
        if let Some(arrival) = &self.arrival {
            arrival.namespaces_changed.notify_one();
        }
    }
}

impl Line {
    pub(super) fn namespaces(&self) -> BTreeSet<Partition> {
        let state = self.state.lock();
        let namespaces: BTreeSet<Option<&str>> = state.targets.keys().map(Key::namespace).collect();
        namespaces.into_iter().map(|it| it.map(str::to_owned)).collect()
    }

    pub(super) fn wake_waiting(&self) {
        for target in std::mem::take(&mut self.state.lock().waiting) {
            self.waker.wake(&target, Cause::Reconnected);
        }
    }

    /// `arrival` is given if the connection leads to another cluster than before.
    pub(super) fn set(&self, condition: Condition, arrival: Option<Arrival>) {
        let mut state = self.state.lock();
        let before = self.lifeline.condition.send_replace(condition.clone());
        let is_down = |condition: &Condition| matches!(condition, Condition::Down(_));
        let is_news = arrival.is_some() || is_down(&before) != is_down(&condition);
        if arrival.is_some() {
            state.arrival = arrival;
        }
        let woken = if is_news {
            state.waiting.clear();
            state.targets.keys().cloned().collect()
        } else if condition == Condition::Up {
            std::mem::take(&mut state.waiting)
        } else {
            BTreeSet::new()
        };
        for target in woken {
            self.waker.wake(&target, Cause::Reconnected);
        }
    }
}
