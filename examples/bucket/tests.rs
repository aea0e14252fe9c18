use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use kubewright_test::{Cluster, Explore, Harness, ProviderCheck, Result, Sweep, eventually};
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::{Value, json};

use super::storage::Remote;
use super::*;

const SAMPLE: &str = "{apiVersion: example.com/v1, kind: Bucket, spec: {},
    metadata: {name: a, annotations: {example.com/outside-policy: manage}}}";

/// The storage service.
#[derive(Default)]
struct Service {
    buckets: BTreeMap<String, Remote>,
    created: usize,
    /// It creates the next bucket, and then fails to say so.
    lose_a_reply: bool,
    /// How many calls it has refused for an hour, if it does.
    throttled: Option<usize>,
}

impl Service {
    fn answer(&mut self, method: &Method, uri: &Uri, body: &str) -> Response {
        let sent = serde_json::from_str::<Remote>(body).unwrap_or_default();
        let found = match (method.as_str(), uri.path().strip_prefix("/buckets/")) {
            ("PUT", _) if let Some(count) = &mut self.throttled => {
                *count += 1;
                return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "3600")]).into_response();
            }
            ("GET", None) => {
                let url = Url::parse(&format!("http://service{uri}")).unwrap();
                let start = url.query_pairs().next().unwrap().1;
                let is_asked_for = |it: &&Remote| it.mark.as_ref().is_some_and(|mark| mark.starts_with(&*start));
                Some(json!(Vec::from_iter(self.buckets.values().filter(is_asked_for))))
            }
            ("POST", None) => {
                self.created += 1;
                let id = format!("b{}", self.created);
                let created = json!(self.buckets.entry(id.clone()).or_insert(Remote { id, ..sent }));
                (!std::mem::take(&mut self.lose_a_reply)).then_some(created)
            }
            ("PUT", Some(id)) => self.buckets.get_mut(id).map(|it| json!(std::mem::replace(it, sent))),
            ("DELETE", Some(id)) => self.buckets.remove(id).map(|it| json!(it)),
            _ => None,
        };
        found
            .map(|it| it.to_string())
            .ok_or(StatusCode::NOT_FOUND)
            .into_response()
    }

    fn in_namespace(&mut self, namespace: &str) -> impl Iterator<Item = &mut Remote> {
        let part = format!("/{namespace}/");
        self.buckets
            .values_mut()
            .filter(move |it| it.mark.as_ref().is_some_and(|mark| mark.contains(&part)))
    }
}

#[derive(Clone)]
struct World {
    service: Arc<Mutex<Service>>,
    url: Url,
}

impl World {
    async fn new() -> Result<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let service = Arc::<Mutex<Service>>::default();
        let url = format!("http://{}", listener.local_addr()?).parse()?;
        let served = service.clone();
        let answer = async move |method: Method, uri: Uri, body: String| served.lock().answer(&method, &uri, &body);
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Ok(Self { service, url })
    }

    fn flag(&self) -> String {
        format!("--storage-url={}", self.url)
    }

    /// The IDs of each Bucket's buckets. Users' files are in a bucket, so another ID is a loss.
    fn held(&self) -> impl Fn(&str) -> Value + 'static {
        let service = self.service.clone();
        move |namespace| {
            let mut held = BTreeMap::<String, Vec<Value>>::new();
            for remote in service.lock().in_namespace(namespace) {
                let name = remote.mark.iter().flat_map(|mark| mark.split('/').nth(3)).collect();
                held.entry(name).or_default().push(json!({"id": remote.id}));
            }
            json!(held)
        }
    }
}

fn quick_operator(poll: Duration) -> Operator {
    operator(Limits {
        poll,
        settling: Duration::from_millis(300),
        calls_per_second: 1000,
        ..Limits::default()
    })
}

#[tokio::test]
async fn bucket_provider_is_sound() -> Result<()> {
    kubewright_tools::http_client().build()?;
    let storage = Storage::at(World::new().await?.url).unwrap();
    let check = ProviderCheck::new(&storage).settling(Duration::from_millis(100));
    check
        .run(&BucketSpec { public: false }, &BucketSpec { public: true })
        .await
}

#[tokio::test]
async fn bucket_is_written_only_when_it_differs_and_is_retained_by_default() -> Result<()> {
    kubewright_tools::http_client().build()?;
    let world = World::new().await?;
    let harness = Harness::with_flags(operator(Limits::default()), &[&world.flag()]).await?;
    harness.given(&Bucket::new("a", BucketSpec { public: false }))?;
    assert_eq!(harness.pass::<Bucket>("a").await?.effects(), ["create the bucket main"]);
    assert_eq!(harness.pass::<Bucket>("a").await?.effects(), [""; 0]);
    harness.patch::<Bucket>("a", json!({"spec": {"public": true}}))?;
    assert_eq!(harness.pass::<Bucket>("a").await?.effects(), ["update the bucket main"]);
    harness.delete::<Bucket>("a")?;
    assert_eq!(harness.pass::<Bucket>("a").await?.effects(), [""; 0]);
    assert!(harness.get::<Bucket>("a")?.is_none() && world.service.lock().buckets["b1"].public);
    Ok(())
}

#[tokio::test]
async fn bucket_is_created_once_mended_and_throttled() -> Result<()> {
    let (world, cluster) = (World::new().await?, Cluster::start().await?);
    let (service, sandbox) = (&world.service, cluster.sandbox().await?);
    let launch = cluster.launch(quick_operator(Duration::from_millis(200)));
    let _operator = launch.flag(world.flag()).start().await?;
    service.lock().lose_a_reply = true;
    sandbox.apply(&Bucket::new("a", BucketSpec { public: true })).await?;
    assert_eq!(
        sandbox.wait_ready::<Bucket>("a").await?.status.unwrap().id.unwrap(),
        "b1"
    );
    service.lock().buckets.get_mut("b1").unwrap().public = false;
    let is_mended = async || {
        ensure!(service.lock().buckets["b1"].public);
        Ok(())
    };
    eventually(is_mended).await?;

    service.lock().throttled = Some(0);
    for public in [false, true] {
        sandbox.apply(&Bucket::new("a", BucketSpec { public })).await?;
        sandbox.wait_condition::<Bucket>("a", "Ready", "Throttled").await?;
    }
    let service = service.lock();
    assert_eq!((service.created, service.throttled), (1, Some(1)));
    Ok(())
}

#[tokio::test]
async fn bucket_that_is_lost_is_not_made_again_until_a_person_asks() -> Result<()> {
    let (world, cluster) = (World::new().await?, Cluster::start().await?);
    let (service, sandbox) = (&world.service, cluster.sandbox().await?);
    let launch = cluster.launch(quick_operator(Duration::from_millis(200)));
    let _operator = launch.flag(world.flag()).start().await?;
    sandbox.apply_yaml(SAMPLE).await?;
    sandbox.wait_ready::<Bucket>("a").await?;
    let lose = async || {
        let buckets = std::mem::take(&mut service.lock().buckets);
        let is_stalled = |it: &Bucket| json!(it.status).to_string().contains("ResourceLost");
        let has_noticed = |it: &Bucket| is_stalled(it) || service.lock().created > 1;
        let bucket = sandbox.wait_for("a", has_noticed).await?;
        ensure!(service.lock().created == 1, "an empty bucket has taken its place");
        Ok((buckets, json!(bucket.status).to_string()))
    };
    let (backup, _) = lose().await?;
    service.lock().buckets = backup;
    sandbox.wait_ready::<Bucket>("a").await?;

    let (_, said) = lose().await?;
    let note = said.split('\'').find_map(|word| word.strip_suffix('-')).unwrap();
    let removal = json!({"metadata": {"annotations": {note: null}}});
    sandbox.patch::<Bucket>("a", removal).await?;
    let status = sandbox.wait_ready::<Bucket>("a").await?.status.unwrap();
    assert_eq!(status.id.unwrap(), "b2");
    Ok(())
}

#[tokio::test]
async fn bucket_is_neither_doubled_nor_leaked_by_any_fault() -> Result<()> {
    let (world, cluster) = (World::new().await?, Cluster::start().await?);
    let sweep = Sweep::new(&cluster, || quick_operator(Duration::from_secs(3600)))
        .flag(world.flag())
        .outside(world.held())
        // Each run has a bucket of its own.
        .ignore(".id");
    let swept = sweep.run(async |sandbox| {
        sandbox.apply_yaml(SAMPLE).await?;
        sandbox.wait_ready::<Bucket>("a").await.map(drop)
    });
    swept.await
}

async fn explorer() -> Result<Explore> {
    let world = World::new().await?;
    let [edited, emptied] = [0; 2].map(|_| world.service.clone());
    let explore = Explore::new(&Cluster::start().await?, || quick_operator(Duration::from_secs(3600)))
        .sample(SAMPLE)
        .flag(world.flag())
        .outside(world.held())
        .ignore("status.id")
        .step("edit it outside", async move |namespace: &str| {
            edited
                .lock()
                .in_namespace(namespace)
                .for_each(|it| it.public = !it.public);
            Ok(())
        })
        .step("delete it outside", async move |namespace: &str| {
            let mut service = emptied.lock();
            let ids = Vec::from_iter(service.in_namespace(namespace).map(|it| it.id.clone()));
            service.buckets.retain(|id, _| !ids.contains(id));
            Ok(())
        });
    Ok(explore)
}

#[tokio::test]
async fn bucket_survives_a_restore_and_a_copy() -> Result<()> {
    let steps = r#"
        {"do":"velero-restore","running":true}
        {"do":"own","name":"edit it outside"}
        {"do":"copy","object":"Bucket a","to":"Bucket a-copy"}
        {"do":"own","name":"delete it outside"}
        {"do":"velero-restore","running":true}
    "#;
    explorer().await?.replay(steps).await
}

#[tokio::test]
async fn explore_bucket() -> Result<()> {
    explorer().await?.seeds(0..8).run().await
}
