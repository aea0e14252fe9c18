//! The order of the writer's requests. The conformance tests show what a real API server makes of them.

use std::convert::Infallible;

use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::transport::Policy;

/// Always asks for a patch, and notes the versions that it was shown.
struct Label(Vec<String>);

impl Mutation for Label {
    const VERB: &'static str = "label";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        self.0.extend(live.map(|live| live.version.as_str().to_owned()));
        Ok(live.map(|_| Write::Patch(json!({"metadata": {"labels": {"a": "b"}}}))))
    }
}

/// Someone else changes the object just before each of the first `conflicts` patches. Returns the versions that the
/// mutation was shown, the version that is cached at the end, and the error.
async fn check(clashes: u32) -> (String, String, Option<String>) {
    let object = |version: u32| json!({"metadata": {"name": "a", "uid": "u", "resourceVersion": version.to_string()}});
    let version = Arc::new(Mutex::new(10));
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let version = version.clone();
        async move {
            let is_patch = request.method() == http::Method::PATCH;
            let body = request.into_body().collect_bytes().await.unwrap();
            let mut version = version.lock();
            let mut status = 200;
            if is_patch {
                if *version < 10 + clashes {
                    *version += 1;
                }
                let guard = serde_json::from_slice::<Value>(&body).unwrap()["metadata"]["resourceVersion"].take();
                if guard == *version.to_string() {
                    *version += 1
                } else {
                    status = 409
                }
            }
            let body = Body::from(object(*version).to_string().into_bytes());
            Ok::<_, Infallible>(http::Response::builder().status(status).body(body).unwrap())
        }
    });
    let cluster = Cluster::for_tests(kube::Client::new(server, "a"), Policy::simulated());
    let cache = cluster.caches.iter().next().unwrap();
    cache.set_partitions(&[None].into());
    let live = cluster.parse(cache.kind(), &object(10).to_string()).unwrap();
    let write_options = WriteOptions::new("op/a");
    let mut mutation = Label(Vec::new());
    let result = Writer::new(&cluster, cache.kind(), &live.key, write_options)
        .mutate(&mut mutation, Some(live.clone()))
        .await;
    let cached = cache.peek(&live.key).unwrap().version.as_str().to_owned();
    (
        mutation.0.join(" "),
        cached,
        result.err().map(|error| error.to_string()),
    )
}

#[tokio::test]
async fn after_a_clash_the_write_is_decided_again_for_the_new_version() {
    assert_eq!(check(0).await, ("10".into(), "11".into(), None));
    assert_eq!(check(2).await, ("10 11 12".into(), "13".into(), None));
}

#[tokio::test]
async fn endless_clashes_end_in_an_error() {
    let error = "cannot label ConfigMap a: others keep changing it";
    assert_eq!(
        check(99).await,
        ("10 11 12 13 14".into(), "15".into(), Some(error.into()))
    );
}
