//! Deletes a child whose creation lands after its Target has gone.
//!
//! A request that got no answer may still be carried out. The garbage collector then deletes a child that has an
//! ownerReference, and this deletes any other.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::children::ChildKind;
use super::{PassContext, Runner};
use crate::cluster::sites::Stay;
use crate::cluster::{Cluster, Dependents, Intent, Signature, Write};
use crate::model::{ApiError, Claim, Key, Object, Owner};

/// Twice as long as the API server works on one request.
const LATEST: Duration = Duration::from_secs(120);

/// The Targets whose children have lately been deleted.
#[derive(Default)]
pub(super) struct Departures(Mutex<HashMap<Key, Vec<Arc<Departure>>>>);

/// One cluster that a Target has been cleaned out of.
struct Departure {
    target: Arc<Object>,
    /// Each handle, with its cluster and the Target's origin there.
    handles: Vec<(Arc<ChildKind>, Arc<Cluster>, Option<String>)>,
    /// The uids of the children that were left on purpose.
    spared: BTreeSet<Box<str>>,
    /// These keep a site watched.
    _stays: Vec<Arc<Stay>>,
}

/// A creation at a site. Unless it ends with an answer, the site is still watched for a while after the Target has gone.
#[must_use]
pub(super) struct Creation<'a>(&'a PassContext);

impl<'a> Creation<'a> {
    pub(super) fn begin(pass: &'a PassContext) -> Self {
        pass.runner.memory.of(pass.key(), |it| it.unanswered_creations += 1);
        Self(pass)
    }

    pub(super) fn end(self, failure: Option<&ApiError>) {
        if failure.is_none_or(|error| !error.is_unanswered()) {
            let memory = &self.0.runner.memory;
            memory.of(self.0.key(), |it| {
                it.unanswered_creations = it.unanswered_creations.saturating_sub(1)
            });
        }
    }
}

/// Has late children deleted wherever this pass has just deleted the others.
pub(super) fn expect(pass: &PassContext, stays: Vec<Arc<Stay>>) {
    if pass.cluster().is_staged() {
        return;
    }
    let located = |handle: Arc<ChildKind>| {
        let cluster = match &handle.kind().site {
            Some(site) => pass.visit(site)?.cluster.clone(),
            None if stays.is_empty() => pass.runner.cluster.clone(),
            None => return None,
        };
        let origin = handle.owner(pass).origin.map(str::to_owned);
        Some((handle, cluster, origin))
    };
    let departure = Arc::new(Departure {
        target: pass.target.clone(),
        handles: pass.child_handles().into_iter().filter_map(located).collect(),
        spared: pass.ledger.spared(),
        _stays: stays,
    });
    let key = pass.key().clone();
    pass.runner
        .departures
        .0
        .lock()
        .entry(key.clone())
        .or_default()
        .push(departure);
    let runner = Arc::downgrade(&pass.runner);
    tokio::spawn(async move {
        tokio::time::sleep(LATEST).await;
        if let Some(runner) = runner.upgrade() {
            runner.departures.forget_oldest(&key);
        }
    });
}

impl Departures {
    fn forget_oldest(&self, key: &Key) {
        let mut all = self.0.lock();
        let rest: Vec<_> = all.remove(key).into_iter().flatten().skip(1).collect();
        if !rest.is_empty() {
            all.insert(key.clone(), rest);
        }
    }
}

/// A child's arrival wakes the key that it names, and each turn of a key begins with this.
pub(crate) async fn delete_children(runner: &Runner, key: &Key) -> Result<(), ApiError> {
    let departures = runner.departures.0.lock().get(key).cloned().unwrap_or_default();
    for departure in departures {
        for (handle, cluster, origin) in departure.handles.iter().filter(|(handle, ..)| !handle.retains_all()) {
            let mut intent = DeleteLate {
                handle,
                owner: handle.owner_with(runner.owner(&departure.target), origin.as_deref()),
                spared: &departure.spared,
            };
            let signature = Signature {
                field_manager: &runner.definition.field_manager,
                dependent: None,
                witness: None,
                premise: None,
            };
            for child in cluster.caches.get(&handle.source)?.children_of(key) {
                let mut writer = cluster.writer(handle.kind(), &child.key, signature);
                // Boxing keeps this rare and large future out of every other turn.
                if Box::pin(writer.carry_out(&mut intent, Some(child.clone())))
                    .await?
                    .was_written
                {
                    tracing::info!(child = %child.key, "deleted {}, which came after its owner went", handle.kind());
                }
            }
        }
    }
    Ok(())
}

struct DeleteLate<'a> {
    handle: &'a ChildKind,
    owner: Owner<'a>,
    spared: &'a BTreeSet<Box<str>>,
}

impl Intent for DeleteLate<'_> {
    const VERB: &'static str = "delete";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let Some(child) = live else { return Ok(None) };
        let Self { handle, owner, spared } = *self;
        let meta = child.meta();
        // A restore brings the children back before their Target, with the same marks. But then our label is the restorer's.
        let mut others = child.writers_beside(owner.manager).into_iter();
        let is_restored = meta.restore().is_some()
            || child.applied_by(owner.manager).is_none()
            || others.any(|entry| entry.holds_metadata("labels", &owner.identity.label));
        let is_late = handle.claim(owner, child, &meta) == Claim::Ours { retained: false }
            && !owner.can_be_referenced_by(&child.key)
            && !(is_restored || child.terminating || spared.contains(&child.uid));
        Ok(is_late.then_some(Write::Delete(Dependents::Deleted)))
    }
}
