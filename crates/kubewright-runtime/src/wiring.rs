//! What the controllers' setups add up to.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use kubewright_api::Grant;
use kubewright_internal::description::is_dns_label;

use crate::cache::{Cache, Caches, Source};
use crate::identity::Identity;
use crate::{Result, Shared};

/// The longest operator or controller name, which leaves room for the suffixes of the names derived from it.
const NAME_LIMIT: usize = 43;

pub(crate) struct Wiring {
    pub(crate) identity: Arc<Identity>,
    pub(crate) caches: Caches,
    pub(crate) grants: Vec<Grant>,
    pub(crate) problems: Vec<String>,
    /// These run on every replica. If one fails, the runtime ends.
    pub(crate) tasks: Vec<BoxFuture<'static, Result<(), String>>>,
    /// Likewise, for those that may reach outside the cluster.
    pub(crate) outside: Vec<BoxFuture<'static, Result<(), String>>>,
}

impl Wiring {
    pub(crate) fn new(identity: Identity) -> Self {
        Self {
            identity: Arc::new(identity),
            caches: Caches::default(),
            grants: Vec::new(),
            problems: Vec::new(),
            tasks: Vec::new(),
            outside: Vec::new(),
        }
    }

    /// The cache for `source`, with the right to watch it and to use these other verbs on what it holds.
    pub(crate) fn cache(&mut self, source: Source, verbs: &[&str]) -> Arc<Cache> {
        self.grant_for(&source, "", &[&["list", "watch"], verbs].concat());
        self.caches.get_or_add(source)
    }

    /// These verbs wherever `source` reaches, on its kind or on a subresource such as `/status`.
    pub(crate) fn grant_for(&mut self, source: &Source, subresource: &str, verbs: &[&str]) {
        let api = &source.kind.api;
        let grant = Grant::new(&api.group, &format!("{}{subresource}", api.plural), verbs.iter().copied());
        self.grants.push(if source.fixed.is_some() { grant.cluster_wide() } else { grant });
    }

    pub(crate) fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.push(task.map(Ok).boxed());
    }

    pub(crate) fn shared<T, F>(&mut self, name: &str, build: impl Fn() -> F + Send + Sync + 'static) -> Shared<T>
    where
        T: Send + Sync + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let shared = Shared::empty();
        self.outside.push(shared.clone().build(name.to_owned(), build).boxed());
        shared
    }

    pub(crate) fn check_name(&mut self, what: &str, name: &str) {
        if !is_dns_label(name) || name.len() > NAME_LIMIT || !name.starts_with(char::is_alphabetic) {
            let rule = format!("at most {NAME_LIMIT} lowercase letters, digits and dashes, starting with a letter");
            self.problems.push(format!("the {what} name `{name}` must be {rule}"));
        }
    }
}
