//! The users of `cache`: they grow volumes, restart servers, and delete primaries, StatefulSets and whole Caches.
//!
//! Its servers are a fake, so its data is the claims and the passwords.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use kubewright_test::Cluster;
use serde_json::{Value, json};

use crate::objects::{Objects, is_ready};
use crate::valkey::Fake;
use crate::workload::Workload;

const POPULATION: usize = 6;
const NAME: &str = "shop";

struct Cache {
    storage: u32,
    memory: u32,
    /// What it had when it was first seen ready.
    data: Option<Value>,
}

pub(crate) struct Caches {
    cluster: Cluster,
    valkey: Fake,
    /// By namespace. The fake knows a Cache's servers by that.
    all: BTreeMap<String, Cache>,
}

impl Caches {
    pub(crate) fn new(cluster: &Cluster, valkey: Fake) -> Self {
        Self {
            cluster: cluster.clone(),
            valkey,
            all: BTreeMap::new(),
        }
    }

    fn of(&self, group: &str, kind: &str, namespace: &str) -> Objects {
        Objects::new(&self.cluster, group, kind, namespace)
    }

    async fn apply(&mut self, namespace: &str, cache: Cache) -> Result<()> {
        let (memory, storage) = (format!("{}Mi", cache.memory), format!("{}Gi", cache.storage));
        let spec = json!({"image": "valkey:9", "replicas": 2, "memory": memory, "storage": storage});
        self.all.insert(namespace.to_owned(), cache);
        let caches = self.of("example.com", "Cache", namespace);
        caches.apply(NAME, json!({"spec": spec})).await
    }

    async fn data(&self, namespace: &str) -> Result<Value> {
        let mut data = json!({});
        for name in ["data-shop-0", "data-shop-1"] {
            let claim = self.of("", "PersistentVolumeClaim", namespace).get(name).await?;
            data[name] = json!([claim["metadata"]["uid"], claim["metadata"]["deletionTimestamp"]]);
        }
        for name in ["shop-admin", "shop-password"] {
            data[name] = self.of("", "Secret", namespace).get(name).await?["data"].take();
        }
        Ok(data)
    }

    async fn require_its_data(&self, namespace: &str, cache: &Cache) -> Result<()> {
        if let Some(data) = &cache.data {
            ensure!(
                *data == self.data(namespace).await?,
                "{namespace} has lost a claim or a password"
            );
        }
        Ok(())
    }
}

impl Workload for Caches {
    const PROGRAM: &str = "examples/cache";
    const PACE: Duration = Duration::from_secs(5);

    async fn step(&mut self, number: u64, random: &mut Rng) -> Result<()> {
        let known = random
            .choice(self.all.keys())
            .cloned()
            .filter(|_| self.all.len() >= POPULATION);
        let Some((namespace, mut cache)) = known.and_then(|it| self.all.remove_entry(&it)) else {
            let namespace = format!("cache-{number}");
            self.of("", "Namespace", "").apply(&namespace, json!({})).await?;
            return self
                .apply(
                    &namespace,
                    Cache {
                        storage: 1,
                        memory: 256,
                        data: None,
                    },
                )
                .await;
        };
        let caches = self.of("example.com", "Cache", &namespace);
        let live = caches.get(NAME).await?;
        if cache.data.is_none() && is_ready(&live) {
            cache.data = Some(self.data(&namespace).await?);
        }
        self.require_its_data(&namespace, &cache).await?;
        match (random.u8(..8), live["status"]["primary"].as_str()) {
            (0, _) => return self.of("", "Namespace", "").delete(&namespace).await,
            // It is created again below, and takes up its claims.
            (1, _) if cache.data.is_some() => caches.delete(NAME).await?,
            (2, _) => self.of("apps", "StatefulSet", &namespace).delete(NAME).await?,
            (3 | 4, Some(primary)) => self.of("", "Pod", &namespace).delete(primary).await?,
            (5, _) => cache.storage += 1,
            _ => cache.memory += 1,
        }
        self.apply(&namespace, cache).await
    }

    async fn check(&mut self) -> Result<usize> {
        let budgets = self.of("policy", "PodDisruptionBudget", "").list().await?;
        let budgets = Vec::from_iter(
            budgets
                .iter()
                .map(|it| &it["status"])
                .filter(|it| it["disruptionsAllowed"] == 0),
        );
        let caches = self.of("example.com", "Cache", "");
        let ready = caches.require_ready(self.all.len()).await;
        ready.with_context(|| format!("the budgets that allow no eviction are {}", json!(budgets)))?;
        for (namespace, cache) in &self.all {
            self.require_its_data(namespace, cache).await?;
            let mut primaries = 0;
            for pod in self.of("", "Pod", namespace).list().await? {
                let uid = pod["metadata"]["uid"].as_str().unwrap_or_default();
                let is_promoted = self.valkey.with(uid, |server| server.promotion.is_some());
                let is_labelled = pod["metadata"]["labels"]["example.com/role"] == "primary";
                ensure!(is_promoted == is_labelled, "a pod in {namespace} has the wrong role");
                primaries += u8::from(is_promoted);
            }
            ensure!(primaries == 1, "{namespace} has {primaries} primaries");
        }
        Ok(self.all.len())
    }
}
