use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::child_kind::{ChildKind, ChildLocation};
use super::controller::ControllerContext;
use super::definition::{Definition, Origin};
use super::headway::Headway;
use super::ledger::Ledger;
use super::pacing::PassPacing;
use super::reads::Reads;
use super::sites::ConnectedSite;
use crate::assignment::Assignment;
use crate::cluster::Cluster;
use crate::cluster::events::{Severity, Subject};
use crate::model::masking::SecretValues;
use crate::model::{ApiError, Cause, ErrorClass, Key, KindInfo, Object, Owner, Readiness, Result, SiteName};
use crate::pass::decide::ending::{Ending, Verdict};
use crate::pass::decide::note_set::{NoteChanges, NoteSet};
use crate::pass::decide::status_draft::Draft;
use crate::store::{Cache, Query, ReconcileRequest, Source};

/// What one pass knows, and what it has done so far.
pub(crate) struct PassContext {
    pub(crate) controller: Arc<ControllerContext>,
    /// The version that the pass started from.
    pub(crate) target: Arc<Object>,
    pub(crate) assignment: Assignment,
    pub(crate) cause: Cause,
    pub(crate) ledger: Ledger,
    pub(crate) headway: Headway,
    /// Whether it has waited for anything, or has an action. Otherwise it has only read the caches.
    pub(crate) has_waited: AtomicBool,
    pub(crate) status: Mutex<Draft>,
    pub(crate) notes: Mutex<PassNotes>,
    pub(crate) writing_notes: tokio::sync::Mutex<()>,
    /// Of the writes that were held back to slow a fight down, the one that is due first.
    pub(crate) postponed: Mutex<Option<Postponed>>,
    /// The earliest time at which the runtime itself wants another pass, for something that no watch shows.
    pub(crate) recheck: Mutex<Option<Duration>>,
    /// The time until the next poll.
    pub(crate) poll: Mutex<Option<Duration>>,
    /// The worst of the children that are no objects.
    pub(crate) outside: Mutex<Readiness>,
    pub(crate) deletion: DeletionSigns,
    pub(crate) sites: PassSites,
    pub(crate) pacing: Mutex<PassPacing>,
    pub(crate) secret_values: Arc<SecretValues>,
    /// The Target, as the caches know whom to wake.
    pub(crate) request: ReconcileRequest,
    /// How often the Target's store had been listed when the pass began.
    pub(crate) lists_at_start: u64,
    reads: Mutex<Reads>,
}

/// What a pass has learned about the Target's deletion, beside what its cache says.
#[derive(Default)]
pub(crate) struct DeletionSigns {
    /// Set once a write has found that the Target no longer exists.
    pub(crate) target_is_gone: AtomicBool,
    /// Whether a child went before this pass began, and the Target has not been confirmed since.
    pub(crate) lost_a_child: AtomicBool,
    /// Whether the Target is being deleted without its children.
    pub(crate) is_orphaning: AtomicBool,
}

#[derive(Default)]
pub(crate) struct PassSites {
    /// One for each of the controller's sites. It is set once the pass has connected there.
    pub(crate) connected: Box<[OnceLock<ConnectedSite>]>,
    /// The handles for the kinds that this pass has found by discovery.
    pub(crate) discovered: Mutex<Vec<Arc<ChildKind>>>,
    /// Set if the Target is terminating, and a site that is out of reach is no longer waited for.
    pub(crate) has_given_up: AtomicBool,
}

/// The notes as one pass knows them.
#[derive(Clone, Default)]
pub(crate) struct PassNotes {
    /// `None` until they are loaded, and for a controller that keeps none.
    pub(crate) known: Option<NoteSet>,
    /// Whether the annotations of a namesake in another namespace count, because that has gone.
    pub(crate) are_inherited: bool,
    /// Those that the pass needs, and that no later pass retires by leaving them out.
    pub(crate) kept: BTreeSet<String>,
    /// What goes into the next write.
    pub(crate) changes: NoteChanges,
}

/// A write that this pass left for a later one.
#[derive(Clone)]
pub(crate) struct Postponed {
    pub(crate) delay: Duration,
    /// The object's kind and name.
    pub(crate) object: String,
}

impl PassContext {
    pub(crate) fn new(
        controller: Arc<ControllerContext>,
        target: Arc<Object>,
        assignment: Assignment,
        cause: Cause,
    ) -> Arc<Self> {
        Arc::new(Self {
            sites: PassSites {
                connected: controller
                    .definition
                    .handles
                    .sites
                    .iter()
                    .map(|_| OnceLock::new())
                    .collect(),
                ..PassSites::default()
            },
            request: ReconcileRequest {
                controller: controller.definition.id,
                key: target.key.clone(),
            },
            secret_values: SecretValues::new(target.key.clone()),
            lists_at_start: controller.targets.watch_status(target.key.namespace()).lists,
            controller,
            target,
            assignment,
            cause,
            ledger: Ledger::default(),
            headway: Headway::default(),
            has_waited: AtomicBool::new(false),
            status: Mutex::default(),
            notes: Mutex::default(),
            writing_notes: tokio::sync::Mutex::default(),
            postponed: Mutex::default(),
            recheck: Mutex::default(),
            poll: Mutex::default(),
            outside: Mutex::new(Readiness::Ready),
            pacing: Mutex::default(),
            deletion: DeletionSigns::default(),
            reads: Mutex::default(),
        })
    }

    /// Has the Target woken for what another context for it has read.
    pub(crate) fn adopt_reads(&self, other: &Self) {
        let reads = other.take_reads();
        self.reads.lock().keep(reads);
    }

    pub(crate) fn recheck_within(&self, delay: Duration) {
        let mut recheck = self.recheck.lock();
        *recheck = Some(recheck.map_or(delay, |earlier| earlier.min(delay)));
    }

    pub(crate) fn key(&self) -> &Key {
        &self.target.key
    }

    pub(crate) fn definition(&self) -> &Definition {
        &self.controller.definition
    }

    /// The Target's own.
    pub(crate) fn cluster(&self) -> &Cluster {
        &self.controller.cluster
    }

    /// `None` at home, and if the pass has not connected to that site.
    pub(crate) fn connected_site(&self, name: Option<&SiteName>) -> Option<&ConnectedSite> {
        let mut sites = self.definition().handles.sites.iter().zip(&self.sites.connected);
        sites.find(|(site, _)| Some(&site.pool.name) == name)?.1.get()
    }

    /// The cluster of a site, or with `None`, the Target's own.
    pub(crate) fn cluster_at(&self, site: Option<&SiteName>) -> Result<&Arc<Cluster>, ApiError> {
        let Some(name) = site else {
            return Ok(&self.controller.cluster);
        };
        let not_connected = || {
            let message = format!("a handle for {name} is used too early; call `connect` first, in each pass");
            ApiError::new(ErrorClass::Misuse, message)
        };
        Ok(&self.connected_site(site).ok_or_else(not_connected)?.cluster)
    }

    /// The cluster that a handle's objects are in.
    pub(crate) fn cluster_of(&self, kind: &KindInfo) -> Result<&Arc<Cluster>, ApiError> {
        self.cluster_at(kind.site.as_ref())
    }

    /// What tells that cluster from any other that the handle may lead to. `None` at home.
    pub(crate) fn cluster_name<'a>(&'a self, kind: &'a KindInfo) -> Option<(&'a str, &'a str)> {
        let site = kind.site.as_ref();
        Some((&site?.name, &self.connected_site(site)?.id))
    }

    /// Every handle for children that this pass can use.
    pub(crate) fn child_handles(&self) -> Vec<Arc<ChildKind>> {
        let handles = &self.definition().handles;
        let connected = handles
            .sites
            .iter()
            .filter(|site| self.connected_site(Some(&site.pool.name)).is_some());
        let mut all = handles.children.clone();
        all.extend(connected.flat_map(|site| site.children.iter().cloned()));
        all.extend(self.sites.discovered.lock().iter().cloned());
        all
    }

    /// The same, in a form that outlasts the pass.
    pub(crate) fn child_locations(&self) -> Vec<ChildLocation> {
        let locate = |handle: Arc<ChildKind>| {
            Some(ChildLocation {
                cluster: self.cluster_of(handle.kind()).ok()?.clone(),
                origin: self.owner_of(&handle).origin.map(str::to_owned),
                handle,
            })
        };
        self.child_handles().into_iter().filter_map(locate).collect()
    }

    /// Forgets what a dry run would have stored.
    pub(crate) fn clear_dry_runs(&self) {
        let sites = self
            .sites
            .connected
            .iter()
            .filter_map(|connected_site| Some(&*connected_site.get()?.cluster));
        for cluster in sites.chain([self.cluster()]) {
            cluster.caches.iter().for_each(|cache| cache.clear_dry_runs());
        }
    }

    pub(crate) fn owner(&self) -> Owner<'_> {
        self.controller.owner(&self.target)
    }

    /// The Target, as this handle's children name it.
    pub(crate) fn owner_of(&self, handle: &ChildKind) -> Owner<'_> {
        let connected_site = self.connected_site(handle.kind().site.as_ref());
        handle.owner_with(
            self.owner(),
            connected_site.map(|connected_site| connected_site.origin.as_str()),
        )
    }

    /// The cache that a handle's source has in this pass.
    pub(crate) fn cache(&self, source: &Arc<Source>) -> Result<&Arc<Cache>, ApiError> {
        self.cluster_of(&source.kind)?.caches.get(source)
    }

    /// The key of `name` in `namespace`, or else in the Target's.
    pub(crate) fn locate(&self, kind: &KindInfo, namespace: Option<&str>, name: &str) -> Result<Key, ApiError> {
        let namespace = kind.scope(namespace.or(self.key().namespace()));
        if kind.namespaced && namespace.is_none_or(|namespace| namespace.is_empty() || namespace.contains('/')) {
            let message = format!("{kind} {name} needs the name of a namespace; use the method that ends in `_in`");
            return Err(ApiError::new(ErrorClass::Misuse, message));
        }
        Ok(Key::new(namespace, name))
    }

    /// Reads from a cache, and has this Target woken when the answer changes.
    pub(crate) fn read(&self, source: &Arc<Source>, query: Query) -> Result<Vec<Arc<Object>>, ApiError> {
        // The author's code may take the error for absence, and go on to declare too little.
        self.look_up(source, query).inspect_err(|_| self.ledger.stop_pruning())
    }

    fn look_up(&self, source: &Arc<Source>, query: Query) -> Result<Vec<Arc<Object>>, ApiError> {
        let cache = self.cache(source)?;
        let found = cache.read(&query, Some(&self.request));
        let trust = require_current_watch(cache, query.namespace());
        self.reads.lock().add(cache.clone(), query);
        let is_secret = source.kind.is_secret();
        if self.controller.pacer.is_some() && (is_secret || source.kind.is("", "ConfigMap")) {
            let inputs = found.iter().flatten().map(|object| (object.clone(), is_secret));
            self.pacing.lock().inputs.extend(inputs);
        }
        trust.and(found)
    }

    /// Like `read`, for one object.
    pub(crate) fn read_object(&self, source: &Arc<Source>, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        Ok(self.read(source, Query::Object(key.clone()))?.pop())
    }

    /// Like `read_object`, but if only metadata is cached, the object is read from the server, once for each version.
    pub(crate) async fn fetch(&self, source: &Arc<Source>, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
        match self.read_object(source, key)? {
            Some(cached) if source.metadata_only => {
                let cluster = self.cluster_of(&source.kind)?;
                // Passes that want the same version at once share one request.
                let read = || cluster.fetch(&source.kind, key);
                let whole = cached.whole().get_or_try_init(read).await;
                Ok(whole.inspect_err(|_| self.ledger.stop_pruning())?.clone())
            }
            found => Ok(found),
        }
    }

    /// Whether the cluster serves a kind. The Target is woken when that changes.
    pub(crate) fn is_served(&self, source: &Arc<Source>) -> bool {
        // This read is only for the wake-up, which it arranges even if the cache has not synced.
        let _ = self.look_up(source, Query::Served);
        self.cache(source).is_ok_and(|cache| cache.is_served())
    }

    /// Has the Target woken when the first list of a namespace arrives, or with `None`, those of all.
    pub(crate) fn wake_when_synced(&self, source: &Arc<Source>, namespace: Option<&str>) {
        let _ = self.look_up(source, Query::Synced(namespace.map(str::to_owned)));
    }

    /// What the pass has read so far.
    pub(crate) fn take_reads(&self) -> Reads {
        std::mem::take(&mut self.reads.lock())
    }

    /// The object that gets the status and the Events, and its cache. That is the Target, or a Singleton's status object.
    pub(crate) fn subject(&self) -> Option<(&Cache, Arc<Object>)> {
        match &self.definition().origin {
            Origin::Cluster => Some((&self.controller.targets, self.target.clone())),
            Origin::Singleton(Some(status_object)) => {
                let cache = self.cache(&status_object.source).ok()?;
                Some((cache, cache.peek(&status_object.key)?))
            }
            Origin::Singleton(None) | Origin::External => None,
        }
    }

    pub(crate) fn event(&self, severity: Severity, reason: &str, note: &str) {
        let reporter = self.cluster().identity.event_source(&self.definition().name);
        let subject = self
            .subject()
            .map(|(cache, object)| Subject::new(reporter, cache.kind(), &object));
        let [reason, note] = [reason, note].map(|text| self.secret_values.mask(text));
        self.cluster().events.emit(subject, severity, &reason, &note);
    }

    /// What may be said of how the pass ended.
    pub(crate) fn verdict(&self, ending: &Ending) -> Verdict {
        let Verdict { state, reason, message } = ending.verdict();
        let [reason, message] = [reason, message].map(|text| self.secret_values.mask(&text).into_owned());
        Verdict { state, reason, message }
    }
}

/// Fails while the cache may be stale. That is an error of the Target's only if the server refuses to list it.
fn require_current_watch(cache: &Cache, namespace: Option<&str>) -> Result<(), ApiError> {
    let watch_status = cache.watch_status(namespace);
    if !watch_status.may_be_stale {
        return Ok(());
    }
    let is_refused = |error: &ApiError| error.code().is_some_and(|code| code != 410);
    let message = format!("the cache of {} is not current", cache.kind());
    Err(match watch_status.last_error.filter(is_refused) {
        Some(refusal) => ApiError::new(ErrorClass::Unsynced, message).adding(refusal),
        None => ApiError::new(ErrorClass::Outdated, message),
    })
}
