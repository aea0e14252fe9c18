//! Which namespaces are watched. This starts and stops every watch of a cluster.

mod feed;
mod retry;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinSet};

use self::retry::Siblings;
use super::Cluster;
use crate::store::{Cache, Coverage, Partition, Phase};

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

    /// Opens the views that are known from the start, before it returns. The task that it returns follows the
    /// selected namespaces, and fails if a watch dies.
    pub(crate) fn watch(self, cluster: Arc<Cluster>) -> impl Future<Output = Result<(), String>> {
        let changed = Arc::new(Notify::new());
        if let Some(cache) = &self.selected {
            let changed = changed.clone();
            cache.observe(move |_, phase| {
                if phase == Phase::Watching {
                    changed.notify_one();
                }
            });
        }
        let mut watches = Watches {
            siblings: cluster.caches.iter().map(|_| Arc::default()).collect(),
            cluster,
            tasks: JoinSet::new(),
            running: HashMap::new(),
        };
        watches.adjust(self.partitions().as_ref());
        async move {
            if let Some(cache) = &self.selected {
                cache.synced().await;
            }
            loop {
                watches.adjust(self.partitions().as_ref());
                tokio::select! {
                    () = changed.notified() => {}
                    Some(ended) = watches.tasks.join_next() => match ended {
                        Err(error) if error.is_cancelled() => {}
                        ended => return Err(format!("a watch ended: {ended:?}")),
                    },
                }
            }
        }
    }
}

struct Watches {
    cluster: Arc<Cluster>,
    /// One for each cache, in the cluster's order.
    siblings: Vec<Arc<Siblings>>,
    tasks: JoinSet<()>,
    /// By the cache's place among the cluster's.
    running: HashMap<(usize, Partition), AbortHandle>,
}

impl Watches {
    /// `operator_namespaces` is `None` until they are known. Caches that do not follow them are watched meanwhile.
    fn adjust(&mut self, operator_namespaces: Option<&BTreeSet<Partition>>) {
        let mut opened = Vec::new();
        for (place, cache) in self.cluster.caches.iter().enumerate() {
            let wanted = match (&cache.source.coverage, operator_namespaces) {
                (Coverage::OperatorNamespaces, None) => continue,
                (Coverage::OperatorNamespaces, Some(partitions)) => partitions.clone(),
                (Coverage::Namespace(namespace), _) => [Some(namespace.clone())].into(),
                (Coverage::WholeCluster | Coverage::Local, _) => [None].into(),
            };
            let unwanted = self
                .running
                .extract_if(|(other, partition), _| *other == place && !wanted.contains(partition));
            for (_, task) in unwanted {
                task.abort();
            }
            let new = cache.set_partitions(&wanted);
            if cache.source.coverage != Coverage::Local {
                opened.extend(new.into_iter().map(|partition| (place, cache, partition)));
            }
        }
        // Every cache has its view before any watch starts, so no Target can be seen before its children's views exist.
        for (place, cache, partition) in opened {
            let task = self.tasks.spawn(retry::keep_watching(
                self.cluster.clone(),
                cache.clone(),
                partition.clone(),
                self.siblings[place].clone(),
            ));
            self.running.insert((place, partition), task);
        }
    }
}
