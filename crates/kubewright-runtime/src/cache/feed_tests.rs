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

fn bookmark(version: u32, annotations: Value) -> String {
    event("BOOKMARK", json!({"metadata": {"resourceVersion": version.to_string(), "annotations": annotations}}))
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
        shared.0.lock().push(match (value("sendInitialEvents="), value("resourceVersion=")) {
            (Some(_), Some("")) => "stream".to_owned(),
            (_, Some(version)) => format!("watch{version}"),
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
        let _ = feed.follow(&mut || ()).await;
    }
    let cached: Vec<_> = cache.all().iter().map(|it| format!("{}{}", it.key, it.version.as_str())).collect();
    (asked.lock().join(" "), cached.join(" "))
}

#[tokio::test(start_paused = true)]
async fn a_streamed_list_ends_at_its_bookmark_and_an_expired_watch_lists_again() {
    let end = |version| bookmark(version, json!({"k8s.io/initial-events-end": "true"}));
    let answers = [
        [event("ADDED", object("a", 2)), event("ADDED", object("b", 3)), end(5), event("DELETED", object("a", 6))]
            .concat(),
        bookmark(8, Value::Null) + "{\"type\":\"ADDED\",\"obj",
        event("ERROR", json!({"code": 410})),
        [event("ADDED", object("c", 9)), end(9), event("MODIFIED", object("c", 10))].concat(),
    ];
    assert_eq!(check(&answers[..3]).await, ("stream watch6 watch8".into(), "b3".into()));
    assert_eq!(check(&answers).await, ("stream watch6 watch8 stream".into(), "c10".into()));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_does_not_finish_its_list_gives_way_to_pages_for_good() {
    for ending in [event("ERROR", json!({"code": 500})), bookmark(3, Value::Null), event("DELETED", object("x", 3))] {
        let answers = [
            event("ADDED", object("x", 2)) + &ending,
            page(7, "2", object("a", 4)),
            page(7, "", object("b", 5)),
            "<html>\n".to_owned(),
            page(9, "", object("b", 8)),
            String::new(),
        ];
        assert_eq!(check(&answers[..4]).await, ("stream list list2 watch7".into(), "a4 b5".into()));
        assert_eq!(check(&answers).await, ("stream list list2 watch7 list watch9".into(), "b8".into()));
    }
}
