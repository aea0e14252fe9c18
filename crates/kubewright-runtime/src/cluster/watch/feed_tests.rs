//! The protocol's corners, which no one version of the API server shows.

use std::convert::Infallible;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::transport::Policy;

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
    let asked = Arc::new(Mutex::new(Vec::new()));
    let left = Arc::new(Mutex::new(answers.to_vec()));
    let asked_of_server = asked.clone();
    let left_for_server = left.clone();
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let value = |name| {
            request
                .uri()
                .query()?
                .split('&')
                .find_map(|pair| pair.strip_prefix(name))
        };
        asked_of_server.lock().push(match value("resourceVersion=") {
            Some(version) => format!("watch{version}"),
            _ => format!("list{}", value("continue=").unwrap_or_default()),
        });
        let answer = left_for_server.lock().remove(0).into_bytes();
        let pieces: Vec<_> = answer
            .chunks(7)
            .map(|piece| Ok::<_, Infallible>(hyper::body::Frame::data(hyper::body::Bytes::copy_from_slice(piece))))
            .collect();
        async {
            Ok::<_, Infallible>(http::Response::new(http_body_util::StreamBody::new(
                futures::stream::iter(pieces),
            )))
        }
    });
    let cluster = Cluster::for_tests(kube::Client::new(server, "a"), Policy::simulated());
    let cache = cluster.caches.iter().next().unwrap();
    cache.set_partitions(&[None].into());
    let mut feed = Feed::new(&cluster, cache, &None);
    while !left.lock().is_empty() {
        let _ = feed.follow(|| ()).await;
    }
    let cached: Vec<_> = cache
        .all()
        .iter()
        .map(|it| format!("{}{}", it.key, it.version.as_str()))
        .collect();
    (asked.lock().join(" "), cached.join(" "))
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_from_the_last_whole_event_and_lists_again_only_when_it_must() {
    for ending in [
        event("ERROR", json!({"code": 410})),
        event("ERROR", json!({"code": 504})),
        "<html>\n".to_owned(),
    ] {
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

/// A connection can die without being closed. The server would have ended the watch by then, so we do.
#[tokio::test(start_paused = true)]
async fn a_watch_that_says_nothing_is_replaced_after_80_seconds_with_no_new_list() {
    let watches = Arc::new(Mutex::new(Vec::new()));
    let watches_of_server = watches.clone();
    let started = Instant::now();
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let query = request.uri().query().unwrap();
        let body = if query.contains("watch=true") {
            assert!(
                query.contains("resourceVersion=5") && query.contains("timeoutSeconds=75"),
                "{query}"
            );
            watches_of_server.lock().push(started.elapsed().as_secs());
            let silence = futures::stream::pending::<Result<hyper::body::Frame<hyper::body::Bytes>, Infallible>>();
            http_body_util::StreamBody::new(silence).boxed_unsync()
        } else {
            assert!(watches_of_server.lock().is_empty(), "it listed again");
            http_body_util::Full::from(page(5, "", object("a", 2))).boxed_unsync()
        };
        async { Ok::<_, Infallible>(http::Response::new(body)) }
    });
    let cluster = Cluster::for_tests(kube::Client::new(server, "a"), Policy::simulated());
    let namespaces = crate::cluster::Namespaces {
        named: Default::default(),
        selected: None,
    };
    let watching = tokio::time::timeout(Duration::from_secs(200), namespaces.watch(cluster));
    assert!(watching.await.is_err(), "the watches ended");
    assert_eq!(*watches.lock(), [0, 80, 160]);
}
