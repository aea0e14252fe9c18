//! The state of one connection, which its Targets, its task and its caches share.

use std::any::Any;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::cluster::Cluster;
use crate::model::{Cause, Key};
use crate::store::{Partition, Wake};
use crate::transport::{LinkState, Reachability};

/// What a connection leads to.
#[derive(Clone)]
pub(crate) struct SiteCluster {
    /// It writes with the connection's own credentials, and has the site's caches.
    pub(crate) cluster: Arc<Cluster>,
    /// The uid of the cluster's namespace kube-system. It is empty for our own cluster.
    pub(crate) id: String,
    pub(super) namespaces_changed: Arc<Notify>,
    /// It keeps the watches running that fill the caches.
    pub(super) _watches: Arc<dyn Any + Send + Sync>,
}

/// What a connection shares with its task and its `SiteCache`.
pub(super) struct ConnectionState {
    pub(super) reachability: Arc<Reachability>,
    /// The condition changes, and Targets are woken, only under this lock, so no wake-up is lost.
    pub(super) state: Mutex<ConnectionUsers>,
    pub(super) waker: Arc<dyn Wake>,
}

#[derive(Default)]
pub(super) struct ConnectionUsers {
    /// It is kept while the cluster is down, and so are the caches.
    pub(super) reached: Option<SiteCluster>,
    /// The Targets that use it, and how many guards each has.
    pub(super) targets: HashMap<Key, usize>,
    /// Those whose last pass was put off.
    pub(super) waiting: BTreeSet<Key>,
}

impl ConnectionUsers {
    pub(super) fn announce_namespaces(&self) {
        if let Some(reached) = &self.reached {
            reached.namespaces_changed.notify_one();
        }
    }
}

impl ConnectionState {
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

    /// `reached` is given if the connection leads to another cluster than before.
    pub(super) fn set(&self, condition: LinkState, reached: Option<SiteCluster>) {
        let mut state = self.state.lock();
        let before = self.reachability.condition.send_replace(condition.clone());
        let is_down = |condition: &LinkState| matches!(condition, LinkState::Down(_));
        let is_news = reached.is_some() || is_down(&before) != is_down(&condition);
        if reached.is_some() {
            state.reached = reached;
        }
        let woken = if is_news {
            state.waiting.clear();
            state.targets.keys().cloned().collect()
        } else if condition == LinkState::Up {
            std::mem::take(&mut state.waiting)
        } else {
            BTreeSet::new()
        };
        for target in woken {
            self.waker.wake(&target, Cause::Reconnected);
        }
    }
}
