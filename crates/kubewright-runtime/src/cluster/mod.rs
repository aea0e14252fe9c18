//! One cluster: the way to its API server, its caches, the watches that feed them, and the one way to write to it.
//!
//! This layer knows nothing of passes. A write says who makes it with a [`Signature`].

pub(crate) mod events;
mod history;
mod reads;
mod watch;
mod writer;

use std::sync::Arc;

use self::events::Events;
use self::history::History;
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
    pub(crate) history: History,
    pub(crate) events: Events,
    /// What `Direct` hands to the author.
    pub(crate) author_client: kube::Client,
}

impl Cluster {
    /// Also returns the task that sends the Events. The caches stay empty until [`Namespaces::watch`] is called.
    pub(crate) fn new(
        identity: Arc<Identity>,
        environment: Environment,
        transport: Arc<Transport>,
        caches: Caches,
    ) -> (Arc<Self>, impl Future<Output = ()>) {
        let (events, sending) = Events::new(&transport, environment.clone());
        let author_client = transport.client(Access::Author);
        (
            Arc::new(Self {
                identity,
                environment,
                transport,
                caches,
                history: History::default(),
                events,
                author_client,
            }),
            sending,
        )
    }

    /// The writer for one object.
    pub(crate) fn writer<'a>(&'a self, kind: &'a KindInfo, key: &'a Key, signature: Signature<'a>) -> Writer<'a> {
        Writer::new(self, kind, key, signature)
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
        )
        .0
    }
}
