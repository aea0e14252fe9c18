//! The protocol's corners, which no one version of the API server shows.

use std::convert::Infallible;

use futures::{StreamExt, stream};
use hyper::body::{Bytes, Frame};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;
use crate::cluster::Namespaces;
use crate::transport::Policy;

/// A body that is not closed.
const SILENCE: &str = "...";

fn object(name: &str, version: u32) -> Value {
    json!({"metadata": {"name": name, "uid": name, "resourceVersion": version.to_string()}})
}

fn event(type_: &str, object: Value) -> String {
    format!("{}\n", json!({"type": type_, "object": object}))
}

fn page(version: u32, next: &str, item: Value) -> String {
    json!({"metadata": {"resourceVersion": version.to_string(), "continue": next}, "items": [item]}).to_string()
}

/// What a reflector asked of a server, and what came of it.
struct Run {
    requests: Vec<String>,
    seconds: Vec<u64>,
    cached: String,
    staleness: Option<String>,
}

/// Runs the real reflector for this many seconds. `answer` gets each request's name and number, and gives a status code or a
/// body. A body is sent seven bytes at a time.
async fn run(seconds: u64, answer: impl Fn(&str, usize) -> String + Send + 'static) -> Run {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let started = Instant::now();
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let value = |name| {
            request
                .uri()
                .query()?
                .split('&')
                .find_map(|pair| pair.strip_prefix(name))
        };
        let name = match (value("resourceVersion="), value("limit=")) {
            (Some(version), _) => format!("watch{version}"),
            (None, Some("1")) => "check".to_owned(),
            (None, Some(_)) => format!("list{}", value("continue=").unwrap_or_default()),
            (None, None) => "all".to_owned(),
        };
        let answer = answer(&name, log.lock().len());
        log.lock().push((name, started.elapsed().as_secs()));
        let frame = |piece| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(piece)));
        let pieces: Vec<_> = answer
            .trim_end_matches(SILENCE)
            .as_bytes()
            .chunks(7)
            .map(frame)
            .collect();
        let silence = stream::pending().take(answer.ends_with(SILENCE).into());
        let response = http::Response::builder().status(answer.parse().unwrap_or(200_u16));
        std::future::ready(response.body(http_body_util::StreamBody::new(stream::iter(pieces).chain(silence))))
    });
    let cluster = Cluster::for_tests(kube::Client::new(server, "a"), Policy::simulated());
    let namespaces = Namespaces {
        named: Default::default(),
        selected: None,
    };
    let watching = timeout(Duration::from_secs(seconds), namespaces.watch(cluster.clone()));
    assert!(watching.await.is_err(), "the watches ended");
    let cache = cluster.caches.iter().next().unwrap();
    let cached: Vec<_> = cache
        .all()
        .iter()
        .map(|it| format!("{}{}", it.key, it.version.as_str()))
        .collect();
    let (requests, seconds) = asked.lock().iter().cloned().unzip();
    Run {
        requests,
        seconds,
        cached: cached.join(" "),
        staleness: cache.staleness(None),
    }
}

/// Gives these answers in turn. Returns what was asked, and what is cached at the end.
async fn check(answers: &[String]) -> (String, String) {
    let answers = answers.to_vec();
    let run = run(20, move |_, number| answers[number].clone()).await;
    assert_eq!(run.staleness, None);
    (run.requests.join(" "), run.cached)
}

#[tokio::test(start_paused = true)]
async fn a_watch_resumes_from_the_last_whole_event_once_the_server_has_shown_that_it_got_there() {
    let bookmark = event("BOOKMARK", json!({"metadata": {"resourceVersion": "8"}}));
    let answers = [
        page(5, "2", object("a", 2)),
        page(5, "", object("b", 3)),
        event("DELETED", object("a", 6)) + &event("MODIFIED", object("b", 7)) + &bookmark + "{\"type\":\"ADDED\",\"obj",
        page(8, "", object("b", 7)),
        SILENCE.to_owned(),
    ];
    assert_eq!(
        check(&answers).await,
        ("list list2 watch5 check watch8".into(), "b7".into())
    );
}

#[tokio::test(start_paused = true)]
async fn it_lists_again_when_the_watch_cannot_go_on_or_the_versions_go_backwards() {
    let relisted = |endings: &[String]| {
        let after = [page(4, "", object("c", 1)), SILENCE.to_owned()];
        [&[page(5, "", object("a", 3))], endings, &after].concat()
    };
    for ending in [
        event("ERROR", json!({"code": 410})),
        event("ERROR", json!({"code": 504})),
        "<html>\n".to_owned(),
        event("MODIFIED", object("a", 2)),
    ] {
        assert_eq!(
            check(&relisted(&[ending])).await,
            ("list watch5 list watch4".into(), "c1".into())
        );
    }
    let restored = relisted(&[String::new(), page(4, "", object("c", 1))]);
    assert_eq!(
        check(&restored).await,
        ("list watch5 check list watch4".into(), "c1".into())
    );
}

#[tokio::test(start_paused = true)]
async fn a_list_whose_token_expires_is_made_in_one_page() {
    let answers = [
        page(5, "2", object("gone", 2)),
        "410".into(),
        page(9, "", object("b", 3)),
        SILENCE.into(),
    ];
    assert_eq!(check(&answers).await, ("list list2 all watch9".into(), "b3".into()));
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_keeps_failing_backs_off_and_says_so() {
    for failure in [
        event("ERROR", json!({"code": 410})),
        event("ERROR", json!({"code": 500})),
        String::new(),
        "403".into(),
    ] {
        let answer = move |name: &str, _| {
            if name.starts_with("watch") {
                failure.clone()
            } else {
                page(5, "", object("a", 2))
            }
        };
        let run = run(60, answer).await;
        assert!(run.requests.len() < 30 && run.staleness.is_some(), "{:?}", run.requests);
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_with_no_watch_or_no_version_is_polled() {
    let unversioned =
        |_: &str, number: usize| json!({"items": [{"metadata": {"name": "a"}, "usage": number / 2}]}).to_string();
    let mut seen = Vec::new();
    for seconds in [5, 15, 25] {
        let run = run(seconds, unversioned).await;
        assert_eq!(run.staleness, None);
        seen.push(run.cached);
    }
    assert!(seen[0] == seen[1] && seen[1] != seen[2], "{seen:?}");

    let unwatchable = |name: &str, number| {
        if name == "list" {
            page(9, "", object("a", number as u32))
        } else {
            "405".into()
        }
    };
    let run = run(25, unwatchable).await;
    assert_eq!((run.cached.as_str(), run.staleness), ("a4", None));
}

/// A connection can die without being closed. The server would have ended the watch by then, so we do.
#[tokio::test(start_paused = true)]
async fn without_pings_a_silent_watch_is_replaced_within_45_seconds_with_no_new_list() {
    let run = run(400, |name, _| {
        if name == "watch5" {
            SILENCE.into()
        } else {
            page(5, "", object("a", 2))
        }
    })
    .await;
    assert!(!run.requests[1..].contains(&"list".to_owned()));
    let gaps: std::collections::BTreeSet<u64> = run.seconds.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(gaps.len() > 3 && gaps.last() < Some(&45), "{gaps:?}");
}
