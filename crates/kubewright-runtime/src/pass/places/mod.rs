//! Children that the setup alone cannot find again: those at a site, and those of a kind that came by discovery.
//!
//! Before the first write to such a place, the Target gets a [`record`] of it. That is how a later pass, or another
//! process, knows where there is something to prune.

mod abandon;
mod connect;
mod credentials;
mod current;
mod discovery;
mod record;
mod stays;
mod vacate;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::OnceCell;

pub(crate) use self::connect::connect;
pub(crate) use self::credentials::LastCredentials;
pub(crate) use self::discovery::{Discovery, Wanted};
use self::record::Record;
use super::children::ChildKind;
use super::ledger::Complete;
use super::{PassContext, Runner, prune};
use crate::cluster::Cluster;
use crate::cluster::sites::{Pool, Stay};
use crate::model::{Key, Outcome, Result, SiteName};
use crate::store::{Cache, Source};

/// One of a controller's sites.
pub(crate) struct Site {
    pub(crate) pool: Arc<Pool>,
    pub(crate) children: Vec<Arc<ChildKind>>,
    /// For another cluster, the Secrets at home that can hold its kubeconfig.
    pub(crate) secrets: Option<Arc<Source>>,
    /// How long it may be out of reach before the children there are given up, if the author has set a limit.
    pub(crate) patience: Option<Duration>,
    pub(crate) last_credentials: LastCredentials,
    /// The id of the cluster that the Targets are in.
    pub(crate) home: OnceCell<String>,
}

/// A site that a pass has connected to.
pub(super) struct Visit {
    pub(super) cluster: Arc<Cluster>,
    /// See [`Owner::origin`](crate::model::Owner::origin).
    pub(super) origin: String,
    /// See [`Arrival::id`](crate::cluster::sites::Arrival::id).
    pub(super) id: String,
    /// The Secret or the ServiceAccount that the pass named.
    via: String,
}

/// What is remembered of a Target's places.
#[derive(Default)]
pub(super) struct Whereabouts {
    /// These keep its connections open. The one that was used last comes last.
    stays: Vec<HeldStay>,
    holdings: Vec<ChildLocation>,
}

struct HeldStay {
    site: SiteName,
    via: String,
    stay: Arc<Stay>,
}

/// Where a Target's last pass had children, for `explain`.
#[derive(Clone)]
pub(crate) struct ChildLocation {
    pub(crate) handle: Arc<ChildKind>,
    pub(crate) cache: Arc<Cache>,
    pub(crate) origin: Option<String>,
}

impl Runner {
    /// Those at home with a handle of their own are left out.
    pub(crate) fn holdings(&self, target: &Key) -> Vec<ChildLocation> {
        let holdings = |it: &mut super::memory::Recollection| Some(it.whereabouts.as_ref()?.holdings.clone());
        self.memory.of(target, holdings).unwrap_or_default()
    }
}

/// The pass calls this module through a trait, so that an operator without such places does not contain it.
pub(crate) trait Places: Send + Sync {
    /// Prunes, at home and in every place. Returns a delay if a cluster that the Target has left is still to be emptied.
    fn prune<'a>(&self, pass: &'a PassContext, complete: &'a Complete) -> BoxFuture<'a, Result<Option<Duration>>>;

    /// Empties every site of a terminating Target, and opens the kinds that it has at home.
    fn leave<'a>(&self, pass: &'a PassContext) -> BoxFuture<'a, Result<Outcome>>;

    fn remember(&self, pass: &PassContext);
}

pub(crate) struct Recorded;

impl Places for Recorded {
    fn prune<'a>(&self, pass: &'a PassContext, complete: &'a Complete) -> BoxFuture<'a, Result<Option<Duration>>> {
        let work = async move {
            let mut record = Record::of(pass)?;
            for place in record.places.iter().filter(|place| place.is_open_in(pass)) {
                discovery::open_recorded(pass, place).await?;
            }
            prune::undeclared(pass, complete).await;
            for place in record.places.iter_mut().filter(|place| place.is_open_in(pass)) {
                discovery::forget_unused(pass, place);
            }
            let recheck = vacate::former_places(pass, &mut record, complete).await;
            record.store(pass).await?;
            stays::end_other_stays(pass, &record);
            Ok(recheck)
        };
        work.boxed()
    }

    fn leave<'a>(&self, pass: &'a PassContext) -> BoxFuture<'a, Result<Outcome>> {
        vacate::every_place(pass).boxed()
    }

    fn remember(&self, pass: &PassContext) {
        let mut holdings = Vec::new();
        for handle in pass.child_handles() {
            let is_planned = |other| Arc::ptr_eq(other, &handle);
            if let Ok(cache) = pass.cache(&handle.source)
                && !pass.definition().handles.children.iter().any(is_planned)
            {
                holdings.push(ChildLocation {
                    cache: cache.clone(),
                    origin: handle.owner(pass).origin.map(str::to_owned),
                    handle,
                });
            }
        }
        // A Target that has gone must leave nothing behind in the memory.
        if !holdings.is_empty() && pass.runner.targets.peek(pass.key()).is_some() {
            let memory = &pass.runner.memory;
            memory.of(pass.key(), |it| {
                it.whereabouts.get_or_insert_default().holdings = holdings
            });
        }
    }
}
