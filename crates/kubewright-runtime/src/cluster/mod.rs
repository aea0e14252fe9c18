//! One cluster: the way to its API server, its caches, the watches that feed them, and the one way to write to it.
//!
//! This layer knows nothing of passes. A write says who makes it with a [`WriteOptions`].

mod batch_places;
mod crd_findings;
mod discovery;
pub(crate) mod events;
mod reads;
mod relist_signals;
pub(crate) mod sites;
mod status_schemas;
mod watch;
mod writer;

use std::collections::HashMap;
use std::sync::Arc;

use kube::core::GroupVersionKind;
use parking_lot::Mutex;

pub(crate) use self::batch_places::BatchPlaces;
use self::crd_findings::CrdFindings;
pub(crate) use self::crd_findings::CrdProblems;
use self::events::Events;
use self::relist_signals::RelistSignals;
use self::sites::Dialer;
use self::status_schemas::StatusSchemas;
pub(crate) use self::watch::Namespaces;
use self::writer::WriterLines;
pub(crate) use self::writer::{
    Live, Mutation, Remaining, Write, WriteAttempt, WriteGuard, WriteObserver, WriteOptions, Writer,
};
use crate::model::{ApiError, Environment, ErrorClass, Identity, KindInfo};
use crate::store::{Caches, Coverage};
use crate::transport::{Access, Transport, Writes};

pub(crate) struct Cluster {
    /// The names that this operator stores there.
    pub(crate) identity: Arc<Identity>,
    pub(crate) environment: Environment,
    pub(crate) transport: Arc<Transport>,
    pub(crate) caches: Caches,
    pub(crate) relist_signals: Arc<RelistSignals>,
    pub(crate) events: Events,
    /// What `Direct` hands to the author.
    pub(crate) author_client: kube::Client,
    /// How other servers are reached from this one.
    pub(crate) dialer: Dialer,
    /// The kinds that discovery has found. One that it has not is asked for again, as its CRD may have arrived.
    discovered: Mutex<HashMap<GroupVersionKind, KindInfo>>,
    status_schemas: StatusSchemas,
    pub(crate) crds: CrdFindings,
    turns: WriterLines,
    pub(crate) batch_places: BatchPlaces,
}

impl Cluster {
    /// Also returns the task that sends the Events. The caches stay empty until [`Namespaces::watch`] is called.
    pub(crate) fn new(
        identity: Arc<Identity>,
        environment: Environment,
        transport: Arc<Transport>,
        caches: Caches,
        dialer: Dialer,
    ) -> (Arc<Self>, impl Future<Output = ()>) {
        let (events, sending) = Events::new(&transport, environment.clone());
        let author_client = transport.client(Access::Author);
        (
            Arc::new(Self {
                identity,
                environment,
                transport,
                caches,
                relist_signals: Arc::default(),
                dialer,
                discovered: Mutex::default(),
                status_schemas: StatusSchemas::default(),
                crds: CrdFindings::default(),
                turns: WriterLines::default(),
                batch_places: BatchPlaces::default(),
                events,
                author_client,
            }),
            sending,
        )
    }

    /// A site of this cluster's. Events still go to this cluster, where the Targets are.
    fn site(&self, transport: Arc<Transport>, caches: Caches, relist_signals: Arc<RelistSignals>) -> Arc<Self> {
        Arc::new(Self {
            identity: self.identity.clone(),
            environment: self.environment.clone(),
            author_client: transport.client(Access::Author),
            transport,
            caches,
            relist_signals,
            events: self.events.clone(),
            dialer: self.dialer.clone(),
            discovered: Mutex::default(),
            status_schemas: StatusSchemas::default(),
            crds: CrdFindings::default(),
            turns: WriterLines::default(),
            batch_places: BatchPlaces::default(),
        })
    }

    /// Whether passes are run on demand, by `plan` or the harness, and not by a queue.
    pub(crate) fn is_on_demand(&self) -> bool {
        self.transport.policy.journal.is_some()
    }

    /// The server has shown an earlier version of this kind than we have seen. Returns the error for whoever noticed.
    fn relist_everything(&self, kind: &KindInfo) -> ApiError {
        let message = format!("the versions of {kind} went backwards, as they do when etcd is restored");
        tracing::warn!(parent: None, "{message}. Listing everything again");
        self.relist(|_| false);
        ApiError::new(ErrorClass::Outdated, message)
    }

    /// No pass starts until every cache has been listed again. `has_gained_fields` picks the kinds whose CRD has.
    pub(crate) fn relist(&self, has_gained_fields: impl Fn(&KindInfo) -> bool) {
        for cache in self
            .caches
            .iter()
            .filter(|cache| cache.source.coverage != Coverage::Local)
        {
            for partition in cache.partitions() {
                cache.edit_watch_status(&partition, |watch_status| {
                    watch_status.may_be_stale = true;
                    watch_status.may_lack_fields |= has_gained_fields(cache.kind());
                });
            }
        }
        self.relist_signals.require_relists();
    }

    /// The namespace that the operator runs in.
    pub(crate) fn own_namespace(&self) -> &str {
        self.author_client.default_namespace()
    }

    pub(crate) fn is_dry_run(&self) -> bool {
        self.transport.policy.writes == Writes::DryRun
    }
}

#[cfg(test)]
impl Cluster {
    /// A cluster of ConfigMaps, whose requests go to `client`.
    pub(crate) fn for_tests(client: kube::Client, policy: crate::transport::Policy) -> Arc<Self> {
        use crate::store::{CachePlan, Source};

        let mut plan = CachePlan::default();
        plan.add(Source::new(KindInfo::of::<k8s_openapi::api::core::v1::ConfigMap>()));
        let everything = kubewright_api::Grant::new("*", "*", ["*"]).into();
        let transport = Transport::new(client, String::new(), "op", vec![everything], policy);
        Self::new(
            Identity::new("op", "a.b").into(),
            Environment::for_tests(),
            transport,
            plan.build(),
            Dialer::default(),
        )
        .0
    }
}
