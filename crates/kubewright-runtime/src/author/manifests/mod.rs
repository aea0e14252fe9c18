//! Children from YAML: reading it, changing it for a Target, and applying it in stages.

mod documents;
mod edits;
pub(super) mod kinds;
mod options;
mod published;
pub(super) mod rights;
mod set;
mod usual_fields;

use std::hash::RandomState;
use std::sync::Arc;
use std::time::Duration;

use kube::Resource;
use kube::core::DynamicObject;

use self::documents::Document;
pub use self::options::ManifestOptions;
use self::published::ChangedJob;
pub use self::set::ManifestSet;
use super::Pass;
use super::handles::{Child, Owned};
use crate::model::{ApiError, Error, Outcome, Readiness, Result, SiteName, Stage};
use crate::pass::children::desired::ApplyMode;
use crate::pass::children::{batch, readiness};
use crate::pass::sites::discovery;
use crate::pass::sites::discovery::WantedKind;
use crate::pass::state::ChildKind;

/// Nothing announces a kind that is not watched, so it is asked for again this often.
const DISCOVERY_POLL: Duration = Duration::from_secs(10);

/// The Target's children of any kinds, from YAML. What holds for [`Owned`] children holds for these.
///
/// ```
/// # use k8s_openapi::api::core::v1::Service;
/// # use kubewright_runtime::*;
/// const YAML: &[u8] = b"{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";
///
/// struct Installer(Manifests);
///
/// fn new(setup: &mut Setup<Installer>) -> Installer {
///     Installer(setup.manifests(&[("addon.yaml", YAML)]))
/// }
///
/// impl Reconciler for Installer {
///     type Target = Service;
///
///     async fn reconcile(&self, _: &Service, pass: &Pass<Service>) -> Result<Outcome> {
///         let mut set = self.0.set();
///         set.label("example.com/for", pass.key().name());
///         self.0.apply(pass, set).await
///     }
/// }
/// ```
pub struct Manifests {
    set: ManifestSet,
    handles: Vec<Arc<ChildKind>>,
    site: Option<SiteName>,
    discovers: bool,
    hasher: RandomState,
}

impl Manifests {
    pub(super) fn new(set: ManifestSet, handles: Vec<Arc<ChildKind>>, site: Option<SiteName>, discovers: bool) -> Self {
        Self {
            set,
            handles,
            site,
            discovers,
            hasher: RandomState::new(),
        }
    }

    /// The objects as they are in the files. Only those that you change are copied.
    pub fn set(&self) -> ManifestSet {
        self.set.clone()
    }

    /// Declares every object of `set`, and applies them in stages: definitions, configuration, workloads, webhooks, and
    /// instances of the set's own CRDs. Return the outcome, which is `waiting` until every stage has been reached.
    ///
    /// A stage that has to wait gets no new object or change, but an edit to one of its objects is still undone. A webhook
    /// configuration is created with the workloads, which may need it, but fails open until they are ready.
    pub async fn apply<T>(&self, pass: &Pass<T>, set: ManifestSet) -> Result<Outcome> {
        // If this is cancelled or fails, the rest are undeclared and must not be pruned.
        let pending = pass.context.ledger.begin();
        set.check_unique()?;
        let handles = self.handles_for(pass, &set).await?;
        let mut objects = Vec::new();
        let mut unserved = Outcome::done();
        for document in &set.documents {
            match handle_of(&handles, document) {
                Some(handle) => objects.push((handle, document)),
                None => {
                    let message = document.remark("is of a kind that the cluster does not serve; install its CRD");
                    unserved = Outcome::waiting("KindNotServed", message).recheck_after(DISCOVERY_POLL);
                }
            }
        }
        let stage_of = |(handle, document): &(&Arc<ChildKind>, &Document)| document.stage.or(handle.stage);
        objects.sort_by_key(stage_of);
        let mut outcome = Outcome::done();
        let last_stage = objects.last().and_then(stage_of);
        let mut reached = None;
        for in_stage in objects.chunk_by(|a, b| stage_of(a) == stage_of(b)).collect::<Vec<_>>() {
            let stage = in_stage.first().and_then(stage_of);
            if outcome.is_done() {
                reached = stage;
            }
            let turn = match stage {
                _ if stage == reached && stage == last_stage => StageTurn::Last,
                _ if stage == reached => StageTurn::Reached,
                Some(Stage::Webhooks) if reached >= Some(Stage::Preparation) => StageTurn::MayBeNeeded,
                _ => StageTurn::NotYet,
            };
            for of_kind in by_kind(in_stage) {
                let mut writes = Vec::new();
                for (handle, document) in of_kind {
                    writes.push(self.declare(pass, &set, handle, document, turn));
                }
                for result in batch::run(&pass.context, writes).await {
                    outcome = outcome.and(result?);
                }
            }
        }
        pending.succeed();
        Ok(outcome.and(unserved))
    }

    async fn declare<T>(
        &self,
        pass: &Pass<T>,
        set: &ManifestSet,
        handle: &Arc<ChildKind>,
        document: &Document,
        turn: StageTurn,
    ) -> Result<Outcome> {
        if matches!(turn, StageTurn::Reached | StageTurn::Last) {
            let is_awaited = turn == StageTurn::Reached && handle.stage.is_some_and(|it| it.awaits(handle.kind()));
            return self.apply_one(pass, handle, document, is_awaited).await;
        }
        let is_absent = matches!(self.write(pass, handle, document, ApplyMode::Repair).await?, Ok(None));
        if is_absent
            && turn == StageTurn::MayBeNeeded
            && let Some(early) = early_form(set, document)
        {
            // Boxing keeps this rare future out of that of every other object.
            return Box::pin(self.apply_one(pass, handle, &early, false)).await;
        }
        Ok(Outcome::done())
    }

    /// The outcome is `waiting` if the later stages have to wait for this object.
    async fn apply_one<T>(
        &self,
        pass: &Pass<T>,
        handle: &Arc<ChildKind>,
        document: &Document,
        is_awaited: bool,
    ) -> Result<Outcome> {
        let child = match self.write(pass, handle, document, ApplyMode::ApplyInBatch).await? {
            // Nothing ever becomes ready in a plan, which is to show every stage.
            Ok(Some(child)) if is_awaited && !pass.is_dry_run() => child.object,
            Ok(_) => return Ok(Outcome::done()),
            // The ledger has the error, and fails the pass with it.
            Err(_) => return Ok(Outcome::waiting("ChildFailed", document.remark("cannot be applied"))),
        };
        Ok(
            match handle.readiness_of(&child, readiness::schema(&pass.context, handle)) {
                Readiness::Ready => Outcome::done(),
                Readiness::Progressing(why) => Outcome::waiting("ChildNotReady", handle.name_with(&child, &why)),
                Readiness::Failed(why) => Outcome::waiting("ChildFailed", handle.name_with(&child, &why)),
            },
        )
    }

    /// The outer error is one that ends the pass.
    async fn write<T>(
        &self,
        pass: &Pass<T>,
        handle: &Arc<ChildKind>,
        document: &Document,
        mut mode: ApplyMode,
    ) -> Result<Result<Option<Child<DynamicObject>>, ApiError>> {
        let mut handle = handle.clone();
        match document.changed_job {
            ChangedJob::RunsAgain => Arc::make_mut(&mut handle).options.recreate = true,
            ChangedJob::StaysAsItRan if mode.creates() => {
                // With this option, each version of a Job has a note of its own.
                Arc::make_mut(&mut handle).options.recreate = false;
                mode = ApplyMode::CreateOnce;
            }
            ChangedJob::StaysAsItRan | ChangedJob::Applied => {}
        }
        for (_, first) in &document.first_values {
            Arc::make_mut(&mut handle).options.add_first_value(first.clone());
        }
        let owned = Owned::new(handle, DynamicObject::meta).with_hasher(self.hasher.clone());
        match owned.write_if_allowed(pass, &document.object, mode).await {
            Err(error) if Error::from(error.clone()).is_offline() => Err(error.into()),
            written => Ok(written),
        }
    }

    /// A handle for each kind of the set that the cluster may serve.
    async fn handles_for<T>(&self, pass: &Pass<T>, set: &ManifestSet) -> Result<Vec<Arc<ChildKind>>> {
        let mut wanted = Vec::new();
        for document in set.documents.iter().filter(|it| handle_of(&self.handles, it).is_none()) {
            if !self.discovers {
                let problem = document.remark("is of a kind that is not in the files; add it with the option `kind`");
                return Err(Error::terminal(problem).reason("Misconfigured"));
            }
            if !wanted.iter().any(|known: &WantedKind| known.name == document.kind) {
                wanted.push(WantedKind {
                    definition: kinds::defined_in(set, &document.kind),
                    name: document.kind.clone(),
                });
            }
        }
        let mut handles = self.handles.clone();
        if !wanted.is_empty() {
            // Boxing keeps the author's future small.
            handles.extend(Box::pin(discovery::handles(&pass.context, self.site.as_ref(), &wanted)).await?);
        }
        Ok(handles)
    }
}

/// Where a pass has got to, as seen from one stage.
#[derive(Clone, Copy, PartialEq, Eq)]
enum StageTurn {
    Reached,
    /// It is reached, and no other waits for it.
    Last,
    /// It is not reached, but the workloads may need its objects to become ready.
    MayBeNeeded,
    NotYet,
}

type Declared<'a> = (&'a Arc<ChildKind>, &'a Document);

/// The objects of one stage that can be applied side by side. One kind may need another that the files have before it, as
/// a token needs its ServiceAccount, so the kinds take turns.
fn by_kind<'a>(objects: &[Declared<'a>]) -> Vec<Vec<Declared<'a>>> {
    let mut kinds: Vec<Vec<Declared<'a>>> = Vec::new();
    for object @ (handle, _) in objects {
        match kinds.iter_mut().find(|others| Arc::ptr_eq(others[0].0, handle)) {
            Some(others) => others.push(*object),
            None => kinds.push(vec![*object]),
        }
    }
    kinds.sort_by_key(|objects| !objects[0].0.kind().is("", "ServiceAccount"));
    kinds
}

/// What is created of an object that makes the API server call the workloads, before those are ready. They may have to put
/// their CA into it to become so.
fn early_form(set: &ManifestSet, document: &Document) -> Option<Document> {
    match document.kind.kind.as_str() {
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => Some(document.failing_open()),
        // It cannot fail open, and while it is not served no namespace can be deleted.
        "APIService" if rights::cover_api_services(set) => Some(document.clone()),
        _ => None,
    }
}

fn handle_of<'a>(handles: &'a [Arc<ChildKind>], document: &Document) -> Option<&'a Arc<ChildKind>> {
    handles.iter().find(|handle| kinds::is(handle.kind(), &document.kind))
}
