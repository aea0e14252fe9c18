use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::children::ChildKind;
use super::fights::Postponed;
use super::ledger::Ledger;
use super::notes::PassNotes;
use super::places::Visit;
use super::status::Draft;
use super::{Definition, Origin, Reads, Runner, doubt};
use crate::assignment::Tenure;
use crate::cluster::events::{Severity, Subject};
use crate::cluster::{Cluster, Signature, Writer};
use crate::model::{ApiError, Cause, Class, Key, KindInfo, Object, Owner, SiteName};
use crate::store::{Cache, Dependent, Query, Source};

/// What one pass knows, and what it has done so far.
pub(crate) struct PassContext {
    pub(crate) runner: Arc<Runner>,
    /// The version that the pass started from.
    pub(crate) target: Arc<Object>,
    /// Set if the replicas share the slots.
    pub(crate) tenure: Option<Arc<Tenure>>,
    pub(crate) ledger: Ledger,
    /// The Target, as the caches know whom to wake.
    dependent: Dependent,
    pub(super) cause: Cause,
    /// How often the Target's view had been listed when the pass began.
    pub(super) lists_at_start: u64,
    reads: Mutex<Reads>,
    pub(super) status: Mutex<Draft>,
    pub(super) notes: Mutex<PassNotes>,
    /// Set once a write has found that the Target no longer exists.
    pub(super) target_is_gone: AtomicBool,
    /// Whether a child went before this pass began, and the Target has not been confirmed since.
    lost_a_child: AtomicBool,
    pub(super) is_orphaning: OnceLock<bool>,
    /// Of the writes that were held back to slow a fight down, the one that is due first.
    pub(crate) postponed: Mutex<Option<Postponed>>,
    /// One for each of the controller's sites. It is set once the pass has connected there.
    pub(super) visits: Box<[OnceLock<Visit>]>,
    /// The handles for the kinds that this pass has found by discovery.
    pub(super) discovered: Mutex<Vec<Arc<ChildKind>>>,
    /// Set if the Target is terminating, and a site has been out of reach for longer than it is waited for.
    pub(super) has_given_up_a_site: AtomicBool,
}

impl PassContext {
    pub(crate) fn new(
        runner: Arc<Runner>,
        target: Arc<Object>,
        tenure: Option<Arc<Tenure>>,
        cause: Cause,
    ) -> Arc<Self> {
        let lost_a_child = runner.memory.of(&target.key, |it| std::mem::take(&mut it.lost_a_child));
        Self::beginning(runner, target, tenure, cause, lost_a_child)
    }

    /// A pass for the same Target that has declared nothing, and has connected nowhere.
    pub(super) fn sibling(&self) -> Arc<Self> {
        Self::beginning(
            self.runner.clone(),
            self.target.clone(),
            self.tenure.clone(),
            self.cause.clone(),
            false,
        )
    }

    /// Has the Target woken for what a sibling has read.
    pub(super) fn adopt_reads(&self, sibling: &Self) {
        let reads = sibling.take_reads();
        self.reads.lock().keep(reads);
    }

    fn beginning(
        runner: Arc<Runner>,
        target: Arc<Object>,
        tenure: Option<Arc<Tenure>>,
        cause: Cause,
        lost_a_child: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            visits: runner
                .definition
                .handles
                .sites
                .iter()
                .map(|_| OnceLock::new())
                .collect(),
            discovered: Mutex::default(),
            has_given_up_a_site: AtomicBool::new(false),
            dependent: Dependent {
                controller: runner.definition.id,
                key: target.key.clone(),
            },
            lists_at_start: runner.targets.standing(target.key.namespace()).lists,
            runner,
            target,
            tenure,
            ledger: Ledger::default(),
            cause,
            reads: Mutex::default(),
            status: Mutex::default(),
            notes: Mutex::default(),
            target_is_gone: AtomicBool::new(false),
            lost_a_child: AtomicBool::new(lost_a_child),
            is_orphaning: OnceLock::new(),
            postponed: Mutex::default(),
        })
    }

    pub(crate) fn key(&self) -> &Key {
        &self.target.key
    }

    /// The Target's own.
    pub(crate) fn cluster(&self) -> &Cluster {
        &self.runner.cluster
    }

    /// `None` if the pass has not connected to that site.
    pub(super) fn visit(&self, name: &SiteName) -> Option<&Visit> {
        let mut sites = self.definition().handles.sites.iter().zip(&self.visits);
        sites.find(|(site, _)| site.pool.name == *name)?.1.get()
    }

    /// The cluster of a site, or with `None`, the Target's own.
    pub(crate) fn cluster_at(&self, site: Option<&SiteName>) -> Result<&Cluster, ApiError> {
        let Some(site) = site else { return Ok(self.cluster()) };
        let not_connected = || {
            let message = format!("a handle for {site} is used too early; call `connect` first, in each pass");
            ApiError::new(Class::Misuse, message)
        };
        Ok(&self.visit(site).ok_or_else(not_connected)?.cluster)
    }

    /// Every handle for children that this pass can use.
    pub(super) fn child_handles(&self) -> Vec<Arc<ChildKind>> {
        let handles = &self.definition().handles;
        let visited = handles
            .sites
            .iter()
            .filter(|site| self.visit(&site.pool.name).is_some());
        let mut all = handles.children.clone();
        all.extend(visited.flat_map(|site| site.children.iter().cloned()));
        all.extend(self.discovered.lock().iter().cloned());
        all
    }

    /// Forgets what a dry run would have stored.
    pub(crate) fn stop_pretending(&self) {
        let sites = self.visits.iter().filter_map(|visit| Some(&*visit.get()?.cluster));
        for cluster in sites.chain([self.cluster()]) {
            cluster.caches.iter().for_each(|cache| cache.stop_pretending());
        }
    }

    pub(super) fn definition(&self) -> &Definition {
        &self.runner.definition
    }

    pub(crate) fn owner(&self) -> Owner<'_> {
        self.runner.owner(&self.target)
    }

    /// The cache that a handle's source has in this pass.
    pub(crate) fn cache(&self, source: &Arc<Source>) -> Result<&Arc<Cache>, ApiError> {
        self.cluster_at(source.kind.site.as_ref())?.caches.get(source)
    }

    /// Marks a write as this pass's, made with the controller's field manager.
    pub(super) fn signature(&self) -> Signature<'_> {
        Signature {
            field_manager: &self.definition().field_manager,
            dependent: Some(&self.dependent),
            witness: Some(self),
            premise: Some(self),
        }
    }

    pub(super) fn writer<'a>(&'a self, kind: &'a KindInfo, key: &'a Key) -> Result<Writer<'a>, ApiError> {
        Ok(self.cluster_at(kind.site.as_ref())?.writer(kind, key, self.signature()))
    }

    /// Fails if a child has gone because the Target is going. A new Target has lost none, so it costs no request.
    pub(super) async fn confirm_after_a_loss(&self) -> Result<(), ApiError> {
        let has_just_lost_one = || self.runner.memory.of(self.key(), |it| it.lost_a_child);
        if self.lost_a_child.load(Ordering::Relaxed) || has_just_lost_one() {
            self.runner.confirm(&self.target).await?;
            self.lost_a_child.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Leaves a loss that this pass has not cleared up to its retry.
    pub(super) fn pass_on_a_loss(&self) {
        if self.lost_a_child.load(Ordering::Relaxed) {
            self.runner.memory.of(self.key(), |it| it.lost_a_child = true);
        }
    }

    /// The key of `name` in `namespace`, or else in the Target's.
    pub(crate) fn locate(&self, kind: &KindInfo, namespace: Option<&str>, name: &str) -> Result<Key, ApiError> {
        let namespace = kind.scope(namespace.or(self.key().namespace()));
        if kind.namespaced && namespace.is_none_or(|namespace| namespace.is_empty() || namespace.contains('/')) {
            let message = format!("{kind} {name} needs the name of a namespace; use the method that ends in `_in`");
            return Err(ApiError::new(Class::Misuse, message));
        }
        Ok(Key::new(namespace, name))
    }

    /// Reads from a cache, and has this Target woken when the answer changes.
    pub(crate) fn read(&self, source: &Arc<Source>, query: Query) -> Result<Vec<Arc<Object>>, ApiError> {
        let cache = self.cache(source)?;
        let found = cache.read(&query, Some(&self.dependent));
        let trust = doubt::require_trust(cache, query.namespace());
        self.reads.lock().add(cache.clone(), query);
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
                let cluster = self.cluster_at(source.kind.site.as_ref())?;
                // Passes that want the same version at once share one request.
                let read = || cluster.fetch(&source.kind, key);
                Ok(cached.whole().get_or_try_init(read).await?.clone())
            }
            found => Ok(found),
        }
    }

    /// Whether the cluster serves a kind. The Target is woken when that changes.
    pub(crate) fn is_served(&self, source: &Arc<Source>) -> bool {
        // This read is only for the wake-up, which it arranges even if the cache has not synced.
        let _ = self.read(source, Query::Served);
        self.cache(source).is_ok_and(|cache| cache.is_served())
    }

    /// What the pass has read so far.
    pub(crate) fn take_reads(&self) -> Reads {
        std::mem::take(&mut self.reads.lock())
    }

    /// The object that gets the status and the Events, and its cache. That is the Target, or a Singleton's stand-in.
    pub(super) fn subject(&self) -> Option<(&Cache, Arc<Object>)> {
        match &self.definition().origin {
            Origin::Cluster => Some((&self.runner.targets, self.target.clone())),
            Origin::Singleton(Some(stand_in)) => {
                let cache = self.cache(&stand_in.source).ok()?;
                Some((cache, cache.peek(&stand_in.key)?))
            }
            Origin::Singleton(None) | Origin::External => None,
        }
    }

    pub(crate) fn event(&self, severity: Severity, reason: &str, note: &str) {
        let reporter = self.cluster().identity.event_source(&self.definition().name);
        let subject = self
            .subject()
            .map(|(cache, object)| Subject::new(reporter, cache.kind(), &object));
        self.cluster().events.emit(subject, severity, reason, note);
    }
}
