//! One cluster: the way to its API server, its caches, the watches that feed them, and the one way to write to it.
//!
//! This layer knows nothing of passes. A write says who makes it with a [`Signature`].

mod continuity;
mod discovery;
pub(crate) mod events;
mod reads;
pub(crate) mod sites;
mod watch;
mod writer;

use std::sync::Arc;

use self::continuity::Continuity;
use self::discovery::Discovered;
use self::events::Events;
use self::sites::Dialer;
pub(crate) use self::watch::Namespaces;
pub(crate) use self::writer::{Attempt, Dependents, Intent, Live, Premise, Signature, Witness, Write, Writer};
use crate::model::{Environment, Identity, Key, KindInfo};
use crate::store::Caches;
use crate::transport::{Access, Transport, Writes};

pub(crate) struct Cluster {
    /// The names that this operator stores there.
    pub(crate) identity: Arc<Identity>,
    pub(crate) environment: Environment,
    pub(crate) transport: Arc<Transport>,
    pub(crate) caches: Caches,
    pub(crate) continuity: Arc<Continuity>,
    pub(crate) events: Events,
    /// What `Direct` hands to the author.
    pub(crate) author_client: kube::Client,
    /// How other clusters are reached from this one.
    dialer: Dialer,
    discovered: Discovered,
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
                continuity: Arc::default(),
                dialer,
                discovered: Discovered::default(),
                events,
                author_client,
            }),
            sending,
        )
    }

    /// A site of this cluster's. Events still go to this cluster, where the Targets are.
    fn site(&self, transport: Arc<Transport>, caches: Caches, continuity: Arc<Continuity>) -> Arc<Self> {
        Arc::new(Self {
            identity: self.identity.clone(),
            environment: self.environment.clone(),
            author_client: transport.client(Access::Author),
            transport,
            caches,
            continuity,
            events: self.events.clone(),
            dialer: self.dialer.clone(),
            discovered: Discovered::default(),
        })
    }

    /// Whether passes are run on demand, by `plan` or the harness, and not by a queue.
    pub(crate) fn is_staged(&self) -> bool {
        self.transport.policy.journal.is_some()
    }

    /// The writer for one object.
    pub(crate) fn writer<'a>(&'a self, kind: &'a KindInfo, key: &'a Key, signature: Signature<'a>) -> Writer<'a> {
        Writer::new(self, kind, key, signature)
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
