use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::ensure;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use k8s_openapi::api::core::v1::Namespace;
use kubewright_test::{Cluster, Explore, Result, Running, Sandbox, Sweep, eventually};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;

/// The storage service.
#[derive(Default)]
struct Service {
    buckets: BTreeMap<String, Remote>,
    /// What users have stored in each bucket. They do so as soon as it is there.
    contents: BTreeMap<String, String>,
    created: usize,
    down: bool,
    /// It creates the next bucket, and then fails to say so.
    lose_a_reply: bool,
    /// How many updates it has refused for an hour, if it does.
    throttled: Option<usize>,
}

impl Service {
    fn answer(&mut self, method: &Method, path: &str, body: &str) -> Response {
        let id = path.strip_prefix("/buckets/");
        let sent = serde_json::from_str::<Remote>(body).unwrap_or_default();
        let found = match (method.as_str(), id) {
            _ if self.down => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            ("GET", None) => {
                return json!(self.buckets.values().collect::<Vec<_>>())
                    .to_string()
                    .into_response();
            }
            ("POST", None) => {
                self.created += 1;
                let id = format!("b{}", self.created);
                self.contents.insert(id.clone(), format!("the files of {id}"));
                let created = self.buckets.entry(id.clone()).or_insert(Remote { id, ..sent }).clone();
                if std::mem::take(&mut self.lose_a_reply) {
                    None
                } else {
                    Some(created)
                }
            }
            ("PUT", _) if let Some(count) = &mut self.throttled => {
                *count += 1;
                return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]).into_response();
            }
            ("PUT", Some(path)) if let Some(id) = path.strip_suffix("/orphaned-since") => {
                self.buckets.get_mut(id).map(|remote| {
                    remote.orphaned_since = sent.orphaned_since;
                    remote.clone()
                })
            }
            ("PUT", Some(id)) => self.buckets.insert(id.to_owned(), sent),
            ("DELETE", Some(id)) => self.buckets.remove(id),
            (_, id) => id.and_then(|id| self.buckets.get(id)).cloned(),
        };
        found
            .map(|remote| json!(remote).to_string())
            .ok_or(StatusCode::NOT_FOUND)
            .into_response()
    }
}

struct World {
    service: Arc<Mutex<Service>>,
    flag: String,
    cluster: Cluster,
    sandbox: Sandbox,
}

impl World {
    async fn new() -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let service = Arc::<Mutex<Service>>::default();
        let flag = format!("--storage-url=http://{}", listener.local_addr()?);
        let served = service.clone();
        let answer =
            async move |method: Method, uri: Uri, body: String| served.lock().answer(&method, uri.path(), &body);
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let cluster = Cluster::start().await?;
        Ok(Self {
            service,
            flag,
            sandbox: cluster.sandbox().await?,
            cluster,
        })
    }

    async fn start(&self) -> Result<Running> {
        self.cluster
            .launch(operator(Duration::from_millis(200)))
            .flag(&self.flag)
            .start()
            .await
    }

    async fn create(&self, name: &str) -> Result<Bucket> {
        self.sandbox
            .apply(&Bucket::new(name, BucketSpec { public: true }))
            .await?;
        self.sandbox.wait_ready(name).await
    }

    /// The ID and the content of each bucket of a namespace, by the name of its Bucket.
    fn held(&self) -> impl Fn(&str) -> Value + 'static {
        let service = self.service.clone();
        move |namespace| {
            let service = service.lock();
            let mut held = BTreeMap::<&str, Vec<Value>>::new();
            for (id, remote) in &service.buckets {
                if let Some(owner) = remote.owner.as_ref().filter(|owner| owner[0] == namespace) {
                    let bucket = json!({"id": id, "content": service.contents.get(id)});
                    held.entry(&owner[1]).or_default().push(bucket);
                }
            }
            json!(held)
        }
    }

    async fn wait(&self, holds: impl Fn(&BTreeMap<String, Remote>) -> bool) -> Result<()> {
        eventually(async || {
            let buckets = self.service.lock().buckets.clone();
            ensure!(holds(&buckets), "{buckets:?}");
            Ok(())
        })
        .await
    }
}

struct Rival;

impl Reconciler for Rival {
    type Target = Bucket;

    async fn reconcile(&self, _: &Bucket, _: &Pass<Bucket>) -> kubewright::Result<Outcome> {
        Ok(Outcome::done())
    }
}

async fn never(_: &Rival, _: &Bucket, _: &Pass<Bucket>) -> kubewright::Result<Outcome> {
    Ok(Outcome::waiting("Never", ""))
}

#[tokio::test]
async fn bucket_is_created_once_repaired_throttled_and_deleted() -> Result<()> {
    let world = World::new().await?;
    let (
        operator,
        World {
            service,
            sandbox,
            cluster,
            ..
        },
    ) = (world.start().await?, &world);
    service.lock().lose_a_reply = true;
    assert_eq!(world.create("a").await?.status.unwrap().id.unwrap(), "b1");
    service.lock().buckets.get_mut("b1").unwrap().public = false;
    world.wait(|buckets| buckets.len() == 1 && buckets["b1"].public).await?;

    service.lock().throttled = Some(0);
    service.lock().buckets.get_mut("b1").unwrap().public = false;
    sandbox.wait_condition::<Bucket>("a", "Ready", "Throttled").await?;
    // While the next pass waits for its timer, the service gets no call.
    let url = format!(
        "{}/debug/explain?kind=Bucket&namespace={}&name=a",
        operator.metrics_url(),
        sandbox.name()
    );
    let next = eventually(async || {
        let answer = reqwest::Client::builder()
            .no_proxy()
            .build()?
            .get(&url)
            .send()
            .await?
            .text()
            .await?;
        let next = serde_json::from_str::<serde_json::Value>(&answer)?["controllers"][0]["next"].take();
        anyhow::ensure!(next["state"] == "scheduled", "{next}");
        Ok(next)
    });
    assert!(next.await?["inSeconds"].as_f64() > Some(1.0));
    assert_eq!(service.lock().throttled.take(), Some(1));

    // The same domain, kind and finalizer name.
    let rival = Operator::new("rival", "example.com")
        .controller("bucket", |setup| (setup.finalizer("storage", never), Rival).1);
    let _rival = cluster.run(rival).await?;
    sandbox
        .wait_for("a", |bucket: &Bucket| bucket.finalizers().len() == 2)
        .await?;
    sandbox.delete::<Bucket>("a").await?;
    sandbox
        .wait_for("a", |bucket: &Bucket| {
            bucket.finalizers() == ["example.com/rival-storage"]
        })
        .await?;
    assert!(service.lock().buckets.is_empty());
    Ok(())
}

#[tokio::test]
async fn bucket_does_not_hang_a_namespace_and_its_orphan_is_collected() -> Result<()> {
    let world = World::new().await?;
    let World { service, sandbox, .. } = &world;
    service.lock().down = true;
    let mut hopeless = world.start().await?;
    eventually(async || {
        hopeless
            .metric("process_open_fds", &[])
            .await
            .err()
            .ok_or_else(|| anyhow::anyhow!("it still runs"))
    })
    .await?;
    assert!(
        hopeless
            .stop()
            .await
            .unwrap_err()
            .to_string()
            .contains("cannot set up the storage client (attempt 5 of 5)")
    );

    service.lock().down = false;
    service.lock().buckets.insert(
        "theirs".into(),
        Remote {
            id: "theirs".into(),
            ..Remote::default()
        },
    );
    let operator = world.start().await?;
    world.create("a").await?;
    service.lock().down = true;
    sandbox.delete::<Bucket>("a").await?;
    // The operator looks at the namespace only once the cleanup has had its time, and again if it then holds on.
    let looks = || {
        anyhow::Ok(
            operator
                .requests()?
                .iter()
                .filter(|it| it.to_string() == "get namespaces 200")
                .count(),
        )
    };
    eventually(async || {
        anyhow::ensure!(looks()? >= 2);
        Ok(())
    })
    .await?;
    assert!(
        sandbox.get::<Bucket>("a").await?.is_some(),
        "in a living namespace the finalizer holds"
    );
    sandbox.delete::<Namespace>(sandbox.name()).await?;
    sandbox.wait_gone::<Namespace>(sandbox.name()).await?;

    service.lock().down = false;
    world.wait(|buckets| buckets["b1"].orphaned_since.is_some()).await?;
    world.cluster.clock().advance(ORPHANS_ARE_KEPT + Duration::from_secs(1));
    world.wait(|buckets| buckets.keys().eq(["theirs"])).await?;
    assert!(
        operator
            .requests()?
            .iter()
            .any(|request| request.to_string() == "get buckets 404")
    );
    Ok(())
}

#[tokio::test]
async fn bucket_is_neither_doubled_nor_leaked_by_any_fault() -> Result<()> {
    let world = World::new().await?;
    // With an hour between polls, the collector cannot hide a leak.
    let sweep = Sweep::new(&world.cluster, || operator(Duration::from_secs(3600)))
        .flag(&world.flag)
        .outside(world.held())
        // Each run has a bucket of its own.
        .ignore(".id")
        .ignore(".content");
    let swept = sweep.run(async |sandbox| {
        sandbox.apply(&Bucket::new("a", BucketSpec { public: true })).await?;
        sandbox.wait_ready::<Bucket>("a").await.map(drop)
    });
    swept.await
}

#[tokio::test]
async fn bucket_waits_for_its_restore_when_the_operator_starts_on_an_empty_cluster() -> Result<()> {
    let world = World::new().await?;
    let remote = Remote {
        id: "old".into(),
        owner: Some([world.sandbox.name().into(), "a".into()]),
        ..Remote::default()
    };
    world.service.lock().buckets.insert("old".into(), remote);
    let _operator = world.start().await?;
    world.wait(|buckets| buckets["old"].orphaned_since.is_some()).await?;
    world.cluster.clock().advance(ORPHANS_ARE_KEPT / 2);
    assert_eq!(world.create("a").await?.status.unwrap().id.unwrap(), "old");
    world.wait(|buckets| buckets["old"].orphaned_since.is_none()).await
}

fn explorer(world: &World) -> Explore {
    // The collector looks at every namespace.
    Explore::new(&world.cluster, || operator(Duration::from_millis(300)))
        .sample("{apiVersion: example.com/v1, kind: Bucket, metadata: {name: a}, spec: {}}")
        .flag(&world.flag)
        .outside(world.held())
        .ignore("status.id")
        .serial()
}

#[tokio::test]
async fn bucket_survives_a_restore_and_a_copy() -> Result<()> {
    let steps = r#"
        {"do":"velero-restore","running":true}
        {"do":"copy","object":"Bucket a","to":"Bucket a-copy"}
    "#;
    explorer(&World::new().await?).replay(steps).await
}

#[tokio::test]
async fn explore_bucket() -> Result<()> {
    explorer(&World::new().await?).seeds(0..8).run().await
}
