//! What one watch knows, corrected by our own writes. Pure: no locks, clocks or requests.
//!
//! `seen` is exactly what the watch has delivered. `ahead` holds what responses told us before the watch did, and hides
//! `seen` until the watch has caught up with it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use tokio::time::Instant;

use crate::model::{ApiError, Key, Object, SlotEpochs, Version};

/// What a response says about an object.
#[derive(Clone)]
pub(crate) enum Response {
    Stored(Arc<Object>),
    /// At this version the object does not match the watch's selector.
    Unselected(Version),
    /// The object was deleted some time after this version.
    Deleted {
        uid: Box<str>,
        after: Version,
    },
}

impl Response {
    pub(crate) fn deleted(object: &Object) -> Self {
        Self::Deleted {
            uid: object.uid.clone(),
            after: object.version.clone(),
        }
    }

    fn version(&self) -> &Version {
        match self {
            Self::Stored(object) => &object.version,
            Self::Unselected(version) | Self::Deleted { after: version, .. } => version,
        }
    }
}

/// A difference that readers can see. Except in a plan, or after a CRD has gained fields, `old` and `new` are never the same version.
#[derive(Clone)]
pub(crate) struct Change {
    pub(crate) key: Key,
    pub(crate) old: Option<Arc<Object>>,
    pub(crate) new: Option<Arc<Object>>,
}

#[derive(Default)]
pub(crate) struct WatchStore {
    seen: BTreeMap<Key, Arc<Object>>,
    ahead: HashMap<Key, Ahead>,
    /// What the dry runs of a plan's current pass would have stored. It hides all the rest.
    dry_runs: HashMap<Key, Option<Arc<Object>>>,
    /// Everything up to this version has been delivered.
    position: Option<Version>,
    /// The pages of a list that is under way.
    listing: Option<BTreeMap<Key, Arc<Object>>>,
    synced: bool,
    pub(crate) watch_status: WatchStatus,
}

/// How far a store can be trusted.
#[derive(Clone, Default)]
pub(crate) struct WatchStatus {
    /// Why it is not being kept current.
    pub(crate) last_error: Option<ApiError>,
    /// Its watch broke off, and the cluster may have been restored to an earlier state meanwhile. What the store holds
    /// may then never have happened, so no pass acts on it.
    pub(crate) may_be_stale: bool,
    /// Its watch began under an older CRD, by which it has pruned its events. So the next list replaces even the same versions.
    pub(crate) may_lack_fields: bool,
    /// How many lists have replaced its content.
    pub(crate) lists: u64,
    /// When the latest list began, which may still be under way.
    pub(crate) list_began: Option<Instant>,
    /// When the list began that last replaced its content. It has every write from before then.
    pub(crate) complete_up_to: Option<Instant>,
    /// In a divided cache, the slots that the latest list was for.
    pub(crate) slots: Option<Arc<SlotEpochs>>,
}

/// A response that the watch has not caught up with.
struct Ahead {
    response: Response,
    /// Whether it came before the list that is under way began. That list then includes the write, whatever the
    /// versions look like.
    before_listing: bool,
}

impl WatchStore {
    pub(crate) fn is_synced(&self) -> bool {
        self.synced
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&Arc<Object>> {
        if let Some(dry_runs) = self.dry_runs.get(key) {
            return dry_runs.as_ref();
        }
        match self.ahead.get(key).map(|ahead| &ahead.response) {
            Some(Response::Stored(object)) => Some(object),
            Some(_) => None,
            None => self.seen.get(key),
        }
    }

    /// Whether the watch has already delivered a later version of this object.
    pub(crate) fn has_seen_later(&self, object: &Object) -> bool {
        self.seen
            .get(&object.key)
            .is_some_and(|seen| seen.version > object.version)
    }

    /// The objects of one namespace, or of all, in order.
    pub(crate) fn list(&self, namespace: Option<&str>) -> Vec<Arc<Object>> {
        let wanted = |key: &&Key| namespace.is_none() || key.namespace() == namespace;
        let start = if namespace.is_some() {
            Key::new(namespace, "")
        } else {
            Key::least()
        };
        let seen = self.seen.range(start..).take_while(|(key, _)| wanted(key));
        if self.ahead.is_empty() && self.dry_runs.is_empty() {
            return seen.map(|(_, object)| object.clone()).collect();
        }
        let keys: BTreeSet<&Key> = seen
            .map(|(key, _)| key)
            .chain(self.ahead.keys().chain(self.dry_runs.keys()).filter(wanted))
            .collect();
        keys.into_iter().filter_map(|key| self.get(key).cloned()).collect()
    }

    /// A watch event: the object was added, changed or `gone`.
    pub(crate) fn watched(&mut self, object: Arc<Object>, gone: bool) -> Vec<Change> {
        let mut keys = self.passed_by(&object.version);
        if !keys.contains(&object.key) {
            keys.push(object.key.clone());
        }
        self.changing(keys, |store| {
            store.position = Some(object.version.clone());
            if gone {
                store.seen.remove(&object.key);
            } else {
                store.seen.insert(object.key.clone(), store.reuse(object));
            }
        })
    }

    /// The watch resumes from `position`, so it has delivered everything up to there.
    pub(crate) fn resumed(&mut self, position: Version) -> Vec<Change> {
        self.changing(self.passed_by(&position), |store| store.position = Some(position))
    }

    pub(crate) fn begin_list(&mut self) {
        self.listing = Some(BTreeMap::new());
        for ahead in self.ahead.values_mut() {
            ahead.before_listing = true;
        }
    }

    pub(crate) fn listed(&mut self, object: Arc<Object>) {
        let object = self.reuse(object);
        self.listing.get_or_insert_default().insert(object.key.clone(), object);
    }

    /// Has the list that is under way keep these objects as the watch has delivered them.
    pub(crate) fn keep_as_watched(&mut self, is_kept: impl Fn(&Object) -> bool) {
        let listing = self.listing.get_or_insert_default();
        listing.retain(|_, object| !is_kept(object));
        let kept = self.seen.iter().filter(|(_, object)| is_kept(object));
        listing.extend(kept.map(|(key, object)| (key.clone(), object.clone())));
    }

    /// Swaps the list in, and reports how it differs: an edit or a deletion that the watch missed shows up here.
    pub(crate) fn end_list(&mut self) -> Vec<Change> {
        let listing = self.listing.take().unwrap_or_default();
        let keys: BTreeSet<&Key> = self
            .seen
            .keys()
            .chain(self.ahead.keys())
            .chain(listing.keys())
            .collect();
        self.changing(keys.into_iter().cloned().collect(), |store| {
            // The list is at least as new as its newest item. `resumed` supplies its exact version next.
            let versions = listing.values().map(|object| &object.version);
            store.position = versions.reduce(|a, b| if b > a { b } else { a }).cloned();
            store.seen = listing;
            store.ahead.retain(|_, ahead| !ahead.before_listing);
            store.synced = true;
            store.watch_status.may_be_stale = false;
            store.watch_status.may_lack_fields = false;
            store.watch_status.lists += 1;
            store.watch_status.complete_up_to = store.watch_status.list_began;
        })
    }

    /// Nothing is left: the kind has gone, or the namespace is no longer watched.
    pub(crate) fn clear(&mut self) -> Vec<Change> {
        self.begin_list();
        self.end_list()
    }

    /// A response, which may be older than what is already known.
    pub(crate) fn written(&mut self, key: &Key, response: Response) -> Vec<Change> {
        // The watch may have delivered this write already, without what its writer knows about it.
        if let (Response::Stored(stored), Some(known)) = (&response, self.get(key)) {
            known.learn_last_apply(stored);
        }
        let superseded = self
            .ahead
            .get(key)
            .is_some_and(|ahead| match (&ahead.response, &response) {
                (Response::Deleted { uid, .. }, Response::Stored(object)) if *uid == object.uid => true,
                (known, _) => known.version() > response.version(),
            });
        if superseded {
            return Vec::new();
        }
        self.changing(vec![key.clone()], |store| {
            store.ahead.insert(
                key.clone(),
                Ahead {
                    response,
                    before_listing: false,
                },
            );
        })
    }

    /// Shows `new` under this key until `clear_dry_runs`. A dry run gives no new version, so this is always a change.
    pub(super) fn add_dry_run(&mut self, key: &Key, new: Option<Arc<Object>>) -> Vec<Change> {
        let old = self.get(key).cloned();
        self.dry_runs.insert(key.clone(), new.clone());
        let key = key.clone();
        vec![Change { key, old, new }]
    }

    pub(super) fn is_from_dry_run(&self, key: &Key) -> bool {
        self.dry_runs.contains_key(key)
    }

    pub(super) fn has_dry_runs(&self) -> bool {
        !self.dry_runs.is_empty()
    }

    pub(super) fn clear_dry_runs(&mut self) -> Vec<Change> {
        let undo = |(key, old), store: &Self| Change {
            new: store.get(&key).cloned(),
            key,
            old,
        };
        let dry_runs = std::mem::take(&mut self.dry_runs);
        dry_runs.into_iter().map(|entry| undo(entry, self)).collect()
    }

    /// The keys whose responses a watch at `position` has reached.
    fn passed_by(&self, position: &Version) -> Vec<Key> {
        let passed = self
            .ahead
            .iter()
            .filter(|(_, ahead)| position >= ahead.response.version());
        passed.map(|(key, _)| key.clone()).collect()
    }

    fn has_caught_up(&self, key: &Key, response: &Response) -> bool {
        let seen = self.seen.get(key);
        let reached = self
            .position
            .as_ref()
            .is_some_and(|position| position >= response.version());
        match response {
            Response::Stored(object) => reached || seen.is_some_and(|seen| seen.version >= object.version),
            Response::Unselected(_) => reached,
            Response::Deleted { uid, after } => {
                let unordered = self
                    .position
                    .as_ref()
                    .is_some_and(|position| position.partial_cmp(after).is_none());
                (reached || unordered) && seen.is_none_or(|seen| seen.uid != *uid)
            }
        }
    }

    /// Keeps the copy that we have of this version, so that a relist does not hold two.
    fn reuse(&self, object: Arc<Object>) -> Arc<Object> {
        let known = self
            .seen
            .get(&object.key)
            .filter(|known| known.version == object.version && known.uid == object.uid);
        known
            .filter(|_| !self.watch_status.may_lack_fields)
            .cloned()
            .unwrap_or(object)
    }

    /// Runs `edit`, drops the responses that the watch has caught up with, and reports what changed among `keys`.
    fn changing(&mut self, keys: Vec<Key>, edit: impl FnOnce(&mut Self)) -> Vec<Change> {
        let before: Vec<_> = keys.iter().map(|key| self.get(key).cloned()).collect();
        let may_lack_fields = self.watch_status.may_lack_fields;
        edit(self);
        let is_read_again = may_lack_fields && !self.watch_status.may_lack_fields;
        let mut changes = Vec::new();
        for (key, old) in keys.into_iter().zip(before) {
            if self
                .ahead
                .get(&key)
                .is_some_and(|ahead| self.has_caught_up(&key, &ahead.response))
            {
                self.ahead.remove(&key);
            }
            let new = self.get(&key).cloned();
            if let (Some(old), Some(new)) = (&old, &new)
                && !Arc::ptr_eq(old, new)
            {
                new.inherit_last_apply(old);
            }
            let differs = old.as_ref().map(|o| (&o.uid, &o.version)) != new.as_ref().map(|o| (&o.uid, &o.version));
            if differs || (is_read_again && new.is_some()) {
                changes.push(Change { key, old, new });
            }
        }
        changes
    }
}

#[cfg(test)]
#[path = "watch_store_tests.rs"]
mod tests;
