//! Which namespaces are watched. This starts and stops every watch.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};

use super::{Cache, Partition, Role, watch};
use crate::runtime::Core;

#[derive(Default)]
pub(crate) struct Scope {
    pub(crate) named: BTreeSet<String>,
    /// The Namespaces that match the operator's selector.
    pub(crate) selected: Option<Arc<Cache>>,
}

impl Scope {
    /// `None` until it is known.
    fn partitions(&self) -> Option<BTreeSet<Partition>> {
        let named = self.named.iter().cloned();
        match &self.selected {
            None if self.named.is_empty() => Some([None].into()),
            None => Some(named.map(Some).collect()),
            Some(cache) if !cache.is_synced() => None,
            Some(cache) => {
                Some(named.chain(cache.all().iter().map(|found| found.key.name().to_owned())).map(Some).collect())
            }
        }
    }

    /// Opens the views that are known from the start. The task that it returns fails if a watch dies.
    pub(crate) fn start(self, core: Arc<Core>) -> impl Future<Output = Result<(), String>> {
        let (changed, mut changes) = mpsc::unbounded_channel();
        let mut watches = Watches { core, tasks: JoinSet::new(), running: HashMap::new() };
        if let Some(cache) = &self.selected {
            cache.subscribe(usize::MAX, Role::Mapper(changed), &Arc::default());
        }
        watches.adjust(self.partitions());
        async move {
            if let Some(cache) = &self.selected {
                cache.synced().await;
            }
            loop {
                watches.adjust(self.partitions());
                tokio::select! {
                    Some(_) = changes.recv() => while changes.try_recv().is_ok() {},
                    Some(ended) = watches.tasks.join_next() => match ended {
                        Err(error) if error.is_cancelled() => {}
                        ended => return Err(format!("a watch ended: {ended:?}")),
                    },
                    else => return Ok(()),
                }
            }
        }
    }
}

struct Watches {
    core: Arc<Core>,
    tasks: JoinSet<()>,
    /// By the cache's place in the set.
    running: HashMap<(usize, Partition), AbortHandle>,
}

impl Watches {
    fn adjust(&mut self, followed: Option<BTreeSet<Partition>>) {
        let mut opened = Vec::new();
        for (place, cache) in self.core.caches.iter().enumerate() {
            let Some(wanted) = cache.source.fixed.clone().map(|only| [only].into()).or_else(|| followed.clone()) else {
                continue;
            };
            let closed =
                self.running.extract_if(|(other, partition), _| *other == place && !wanted.contains(partition));
            closed.for_each(|(_, task)| task.abort());
            let new = cache.set_partitions(&wanted).into_iter().filter(|_| cache.kind().stored);
            opened.extend(new.map(|partition| (place, cache, partition)));
        }
        // Every cache has its view before any watch starts, so no Target can be seen before its children's views exist.
        for (place, cache, partition) in opened {
            let task =
                watch::run(cache.clone(), partition.clone(), self.core.stack.clone(), self.core.identity.clone());
            self.running.insert((place, partition), self.tasks.spawn(task));
        }
    }
}
