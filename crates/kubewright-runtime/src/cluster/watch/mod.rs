//! Which namespaces are watched. This starts and stops every watch of a cluster.

mod reflector;
mod retry;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinSet};

use self::retry::Siblings;
use super::Cluster;
use crate::store::{Cache, Coverage, Partition, Phase, WatchStore};

/// The namespaces that an operator is limited to. With neither names nor a selector, it has the whole cluster.
pub(crate) struct Namespaces {
    pub(crate) named: BTreeSet<String>,
    /// The cache of the Namespaces that match the operator's selector.
    pub(crate) selected: Option<Arc<Cache>>,
}

impl Namespaces {
    /// `None` until the selected namespaces have been listed.
    fn partitions(&self) -> Option<BTreeSet<Partition>> {
        let mut names = self.named.clone();
        match &self.selected {
            None if names.is_empty() => return Some([None].into()),
            None => {}
            Some(cache) if !cache.is_synced() => return None,
            Some(cache) => names.extend(cache.all().iter().map(|namespace| namespace.key.name().to_owned())),
        }
        Some(names.into_iter().map(Some).collect())
    }

    /// Opens the stores that are known from the start, before it returns. The task that it returns follows the
    /// selected namespaces, and fails if a watch dies.
    pub(crate) fn watch(self, cluster: Arc<Cluster>) -> impl Future<Output = Result<(), String>> {
        let changed = Arc::new(Notify::new());
        if let Some(cache) = &self.selected {
            let changed = changed.clone();
            cache.observe(move |change, phase| {
                if phase == Phase::Watching && change.old.is_some() != change.new.is_some() {
                    changed.notify_one();
                }
            });
        }
        let selected = self.selected.clone();
        let watching = keep_watched(cluster, changed.clone(), move || self.partitions());
        let first_list = async move {
            if let Some(cache) = selected {
                cache.synced().await;
                changed.notify_one();
            }
            std::future::pending().await
        };
        async move {
            tokio::select! {
                ended = watching => ended,
                never = first_list => never,
            }
        }
    }
}

/// Keeps a watch running for each cache and each of the `partitions`, which are looked at again when `changed` says so.
/// The first stores are opened before this returns. The task that it returns fails if a watch dies.
pub(super) fn keep_watched(
    cluster: Arc<Cluster>,
    changed: Arc<Notify>,
    partitions: impl Fn() -> Option<BTreeSet<Partition>>,
) -> impl Future<Output = Result<(), String>> {
    let caches = cluster.caches.clone();
    let mut watches = Watches {
        siblings: Vec::new(),
        cluster,
        tasks: JoinSet::new(),
        running: HashMap::new(),
    };
    watches.adjust(partitions().as_ref());
    async move {
        loop {
            tokio::select! {
                () = changed.notified() => {}
                () = caches.added() => {}
                Some(ended) = watches.tasks.join_next() => match ended {
                    Err(error) if error.is_cancelled() => {}
                    ended => return Err(format!("a watch ended: {ended:?}")),
                },
            }
            watches.adjust(partitions().as_ref());
        }
    }
}

struct Watches {
    cluster: Arc<Cluster>,
    /// One for each cache, in the cluster's order.
    siblings: Vec<Arc<Siblings>>,
    tasks: JoinSet<()>,
    /// By the cache's position among the cluster's.
    running: HashMap<(usize, Partition), AbortHandle>,
}

impl Watches {
    /// `operator_namespaces` is `None` until they are known. Caches that do not follow them are watched meanwhile.
    fn adjust(&mut self, operator_namespaces: Option<&BTreeSet<Partition>>) {
        let mut opened = Vec::new();
        for (index, cache) in self.cluster.caches.iter().enumerate() {
            if index == self.siblings.len() {
                self.siblings.push(Arc::default());
            }
            let wanted = match (&cache.source.coverage, operator_namespaces) {
                (Coverage::OperatorNamespaces, None) => continue,
                (Coverage::OperatorNamespaces, Some(partitions)) => partitions.clone(),
                (Coverage::Namespace(namespace), _) => [Some(namespace.clone())].into(),
                (Coverage::OwnNamespace, _) => [Some(self.cluster.own_namespace().to_owned())].into(),
                (Coverage::WholeCluster | Coverage::Local, _) => [None].into(),
            };
            let unwanted = self
                .running
                .extract_if(|(other, partition), _| *other == index && !wanted.contains(partition));
            for (_, task) in unwanted {
                task.abort();
            }
            let new = cache.set_partitions(&wanted);
            if cache.is_off() {
                new.iter()
                    .for_each(|partition| cache.update(partition, WatchStore::clear));
            } else if cache.source.coverage != Coverage::Local {
                opened.extend(new.into_iter().map(|partition| (index, cache, partition)));
            }
        }
        // Every cache has its store before any watch starts, so no Target can be seen before its children's stores exist.
        for (index, cache, partition) in opened {
            let siblings = self.siblings[index].clone();
            let watching = retry::keep_watching(self.cluster.clone(), cache.clone(), partition.clone(), siblings);
            self.running.insert((index, partition), self.tasks.spawn(watching));
        }
    }
}
