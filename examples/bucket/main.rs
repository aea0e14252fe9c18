//! A resource in an outside HTTP API: a finalizer, a checkpointed ID, drift polling, and a collector for orphans.
//!
//! `cargo xtask dev --example bucket -- --storage-url URL`. `tests.rs` has a small server with the API that it expects.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, ResourceExt};
use kubewright::{
    Direct, External, Operator, Outcome, Pass, Reconciler, Result, Setup, Shared, StandardStatus, Status, Watched,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::storage::{Remote, Storage};

mod storage;

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Bucket",
    namespaced,
    status = "BucketStatus"
)]
struct BucketSpec {
    /// Whether anyone may read it.
    #[serde(default)]
    public: bool,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
struct BucketStatus {
    /// The storage service's name for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(flatten)]
    standard: StandardStatus,
}

#[derive(clap::Args)]
struct Flags {
    /// The storage service. Each cluster needs an account of its own, or they would collect each other's buckets
    #[arg(long, value_name = "URL")]
    storage_url: String,
}

/// How long a bucket outlives a Bucket that went without a cleanup. A missing Bucket may only be waiting to be restored.
const ORPHANS_ARE_KEPT: Duration = Duration::from_secs(7 * 24 * 3600);

/// It has no uid, because a restored Bucket has a new one and must find its data again.
fn owner(bucket: &Bucket) -> Option<[String; 2]> {
    Some([bucket.namespace()?, bucket.name_any()])
}

struct Buckets {
    storage: Shared<Storage>,
    status: Status<BucketStatus>,
    poll: Duration,
}

impl Buckets {
    fn new(setup: &mut Setup<Self>, storage: Shared<Storage>, poll: Duration) -> Self {
        // The policy: a namespace's deletion waits for the storage service for ten polls at most. The bucket is then an
        // orphan, which the collector deletes in the end.
        setup
            .finalizer("storage", Self::cleanup)
            .abandon_cleanup_with_namespace(poll * 10);
        Self {
            storage,
            status: setup.status(),
            poll,
        }
    }

    /// A crash can fall between creating a bucket and storing its ID, so without one it is looked up by its owner.
    async fn find(storage: &Storage, bucket: &Bucket) -> Result<Option<Remote>> {
        if let Some(id) = bucket.status.as_ref().and_then(|status| status.id.as_deref())
            && let Some(remote) = storage.get(id).await?.filter(|remote| remote.owner == owner(bucket))
        {
            return Ok(Some(remote));
        }
        Ok(storage
            .list()
            .await?
            .into_iter()
            .find(|remote| remote.owner == owner(bucket)))
    }

    async fn cleanup(&self, bucket: &Bucket, _: &Pass<Bucket>) -> Result<Outcome> {
        let storage = self.storage.get().await;
        if let Some(remote) = Self::find(&storage, bucket).await? {
            storage.delete(&remote.id).await?;
        }
        Ok(Outcome::done())
    }
}

impl Reconciler for Buckets {
    type Target = Bucket;

    async fn reconcile(&self, bucket: &Bucket, pass: &Pass<Bucket>) -> Result<Outcome> {
        let storage = self.storage.get().await;
        let remote = match Self::find(&storage, bucket).await? {
            Some(remote) => remote,
            None => {
                storage
                    .create(&Remote {
                        owner: owner(bucket),
                        ..Remote::default()
                    })
                    .await?
            }
        };
        self.status.update(pass, |status| status.id = Some(remote.id.clone()));
        // This costs a request only when the ID is new.
        self.status.checkpoint(pass).await?;
        if remote.public != bucket.spec.public {
            storage
                .update(&Remote {
                    public: bucket.spec.public,
                    ..remote
                })
                .await?;
            pass.event("Updated", format!("set public to {}", bucket.spec.public));
        }
        // Nothing tells us when someone changes it there.
        Ok(Outcome::done().recheck_after(self.poll))
    }
}

/// Deletes the buckets whose Bucket went without a cleanup, and has stayed away.
struct Orphans {
    storage: Shared<Storage>,
    cached: Watched<Bucket>,
    live: Direct<Bucket>,
}

impl Orphans {
    fn new(setup: &mut Setup<Self>, storage: Shared<Storage>, poll: Duration) -> Self {
        let listed = storage.clone();
        setup.source(poll, move || {
            let storage = listed.clone();
            async move {
                Ok(storage
                    .get()
                    .await
                    .list()
                    .await?
                    .into_iter()
                    .map(|remote| (remote.id.clone(), remote))
                    .collect())
            }
        });
        Self {
            storage,
            cached: setup.watches(),
            live: setup.direct(["get"]),
        }
    }
}

impl Reconciler for Orphans {
    type Target = External<Remote>;

    async fn reconcile(&self, remote: &External<Remote>, pass: &Pass<External<Remote>>) -> Result<Outcome> {
        let Some([namespace, name]) = &remote.owner else {
            return Ok(Outcome::done());
        };
        // The cache can be behind, so only the API server can say that a Bucket is missing.
        let is_owned = self.cached.get_in(pass, namespace, name)?.is_some()
            || self.live.namespaced(pass, namespace).get_opt(name).await?.is_some();
        let storage = self.storage.get().await;
        // The time is kept with the bucket, so that it outlasts this process and this cluster.
        match (is_owned, &remote.orphaned_since) {
            (true, None) => {}
            (true, Some(_)) => storage.set_orphaned_since(remote.id(), None).await?,
            (false, None) => storage.set_orphaned_since(remote.id(), Some(Time(pass.now()))).await?,
            (false, Some(Time(since))) => {
                let age = Duration::try_from(pass.now().duration_since(*since)).unwrap_or_default();
                if age < ORPHANS_ARE_KEPT {
                    return Ok(Outcome::done().recheck_after(ORPHANS_ARE_KEPT - age));
                }
                storage.delete(remote.id()).await?;
            }
        }
        Ok(Outcome::done())
    }
}

fn operator(poll: Duration) -> Operator {
    let mut operator = Operator::new("bucket-operator", "example.com");
    let flags = operator.flags::<Flags>();
    let storage = operator.shared("the storage client", move || {
        let flags = flags.clone();
        async move { Storage::connect(&flags.get().await.storage_url).await }
    });
    operator
        .crd::<Bucket>()
        .controller("bucket", |setup| Buckets::new(setup, storage.clone(), poll))
        .controller("orphan", |setup| Orphans::new(setup, storage.clone(), poll))
}

fn main() -> std::process::ExitCode {
    operator(Duration::from_secs(60)).main()
}

#[cfg(test)]
mod tests;
