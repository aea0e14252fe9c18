//! The protocol's corners, which no one version of the API server shows.

use std::convert::Infallible;

use k8s_openapi::api::core::v1::ConfigMap;
use kubewright_api::Grant;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::cache::Source;
use crate::kind::KindInfo;

fn object(name: &str, version: u32) -> Value {
    json!({"metadata": {"name": name, "uid": name, "resourceVersion": version.to_string()}})
}

fn event(type_: &str, object: Value) -> String {
    format!("{}\n", json!({"type": type_, "object": object}))
}

fn page(version: u32, next: &str, item: Value) -> String {
    json!({"metadata": {"resourceVersion": version.to_string(), "continue": next}, "items": [item]}).to_string()
}

/// Gives these answers in turn, seven bytes at a time. Returns what was asked, and what is cached at the end.
async fn check(answers: &[String]) -> (String, String) {
    let (asked, left) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(answers.to_vec())));
    let shared = (asked.clone(), left.clone());
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let value = |name| request.uri().query()?.split('&').find_map(|pair| pair.strip_prefix(name));
        shared.0.lock().push(match value("resourceVersion=") {
            Some(version) => format!("watch{version}"),
            _ => format!("list{}", value("continue=").unwrap_or_default()),
        });
        let answer = shared.1.lock().remove(0).into_bytes();
        let pieces: Vec<_> = answer
            .chunks(7)
            .map(|piece| Ok::<_, Infallible>(hyper::body::Frame::data(hyper::body::Bytes::copy_from_slice(piece))))
            .collect();
        async {
            Ok::<_, Infallible>(http::Response::new(http_body_util::StreamBody::new(futures::stream::iter(pieces))))
        }
    });
    let grants = vec![Grant::of::<ConfigMap>(["list", "watch"])];
    let stack = Stack::new(kube::Client::new(server, "a"), String::new(), grants, Arc::default(), None);
    let cache = Arc::new(Cache::new(Source::new(KindInfo::of::<ConfigMap>())));
    cache.set_partitions(&[None].into());
    let mut feed = Feed::new(cache.clone(), None, stack.into(), Identity::new("op", "a.b").into());
    while !left.lock().is_empty() {
        let _ = feed.follow(|| ()).await;
    }
    let cached: Vec<_> = cache.all().iter().map(|it| format!("{}{}", it.key, it.version.as_str())).collect();
    (asked.lock().join(" "), cached.join(" "))
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_from_the_last_whole_event_and_lists_again_only_when_it_must() {
    for ending in [event("ERROR", json!({"code": 410})), event("ERROR", json!({"code": 504})), "<html>\n".to_owned()] {
        let answers = [
            page(5, "2", object("a", 2)),
            page(5, "", object("b", 3)),
            event("DELETED", object("a", 6)) + &event("MODIFIED", object("b", 7)),
            event("BOOKMARK", json!({"metadata": {"resourceVersion": "8"}})) + "{\"type\":\"ADDED\",\"obj",
            event("ERROR", json!({"code": 500})),
            ending,
            page(11, "", object("c", 9)),
            String::new(),
        ];
        let resumed = "list list2 watch5 watch7 watch8 watch8";
        assert_eq!(check(&answers[..6]).await, (resumed.into(), "b7".into()));
        assert_eq!(check(&answers).await, (format!("{resumed} list watch11"), "c9".into()));
    }
}
