//! Retries and outages, against a server that answers from a script.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::*;

struct Gate(AtomicBool);

impl Fence for Gate {
    fn may_write(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

struct Scene {
    transport: Arc<Transport>,
    gate: Arc<Gate>,
    /// The second and the path of each request.
    asked: Arc<Mutex<Vec<String>>>,
}

/// Each answer is `reset`, `hang`, `unmapped`, or a status code with an optional `Retry-After`, as in `429/2`.
fn scene(script: &'static str) -> Scene {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    let mut answers = script.split(' ');
    let started = Instant::now();
    let server = tower::service_fn(move |request: Request<Body>| {
        assert!(request.body().try_clone().is_none(), "kube could retry this");
        assert!(request.headers()[USER_AGENT].to_str().unwrap().starts_with("op/"));
        log.lock()
            .push(format!("{}{}", started.elapsed().as_secs(), request.uri()));
        let answer = answers.next().unwrap();
        async move {
            let response = match answer.split_once('/') {
                _ if answer == "reset" => return Err("reset"),
                _ if answer == "unmapped" => {
                    let body = Body::from(b"cannot find RESTMapping".to_vec());
                    return Ok(Response::builder().status(403).body(body).unwrap());
                }
                _ if answer == "hang" => std::future::pending().await,
                Some((code, delay)) => Response::builder().status(code).header("Retry-After", delay),
                None => Response::builder().status(answer),
            };
            Ok(response.body(Body::empty()).unwrap())
        }
    });
    let gate = Arc::new(Gate(AtomicBool::new(true)));
    let client = kube::Client::new(server, "a");
    let transport = Transport::new(client, "host".into(), "op", Vec::new(), Policy::live(gate.clone()));
    Scene { transport, gate, asked }
}

impl Scene {
    /// The class of the failure, and how long it says to wait.
    async fn write(&self, access: Access) -> Option<(ErrorClass, Option<u64>)> {
        let request = Ok(Request::post("/a").body(Vec::new()).unwrap());
        let error = self.transport.text(request, access).await.err()?;
        let error = describe_failure("write", &crate::model::KindInfo::local("A"), None, error);
        Some((error.class, error.retry_after.map(|delay| delay.as_secs())))
    }

    fn asked(&self) -> String {
        self.asked.lock().join(" ")
    }

    fn counted(&self, code: &str) -> u64 {
        let labels =
            [("code", code), ("host", "host"), ("method", "POST")].map(|(name, value)| (name, value.to_owned()));
        self.transport.wire.traffic.requests.get_or_create(&labels).get()
    }
}

#[tokio::test(start_paused = true)]
async fn a_short_retry_after_is_sat_out_and_a_long_one_is_passed_on() {
    let scene = scene("429/2 200 429/1 429/30 429");
    assert_eq!(scene.write(Access::Author).await, None);
    assert_eq!(
        scene.write(Access::Author).await,
        Some((ErrorClass::Refused(429), Some(30)))
    );
    assert_eq!(
        scene.write(Access::Author).await,
        Some((ErrorClass::Refused(429), None))
    );
    assert_eq!(scene.asked(), "0/a 2/a 2/a 3/a 3/a");
    assert_eq!((scene.counted("429"), scene.transport.health.outages()), (4, 0));
}

#[tokio::test(start_paused = true)]
async fn a_retry_passes_the_fence_again() {
    let scene = scene("429/2");
    let depose = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        scene.gate.0.store(false, Ordering::Relaxed);
    };
    let (failure, ()) = tokio::join!(scene.write(Access::Leader), depose);
    assert_eq!(
        (failure, scene.asked()),
        (Some((ErrorClass::NotLeader, None)), "0/a".into())
    );
}

#[tokio::test(start_paused = true)]
async fn the_failure_of_one_request_is_no_outage() {
    for (script, access, failure) in [
        ("reset 200 200", Access::Leader, None),
        ("reset 200 reset 200", Access::Leader, Some(ErrorClass::Unanswered)),
        ("reset 200", Access::Author, Some(ErrorClass::Unanswered)),
        ("hang 200", Access::Leader, Some(ErrorClass::Unanswered)),
        ("503 200", Access::Leader, Some(ErrorClass::Refused(503))),
        ("401 200", Access::Author, None),
    ] {
        let scene = scene(script);
        assert_eq!(scene.write(access).await.map(|(class, _)| class), failure, "{script}");
        assert_eq!(scene.asked.lock().len(), script.split(' ').count());
        assert_eq!(scene.transport.health.outages(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_lasts_until_the_server_is_ready_and_hides_nothing_afterwards() {
    let scene = scene("reset reset 403 500 403 200 403 200 429 500 200");
    let mut seen = Vec::new();
    for _ in 0..5 {
        seen.push((
            scene.write(Access::Leader).await.unwrap().0,
            scene.transport.health.is_offline(),
        ));
    }
    let outage = (ErrorClass::Unreachable, true);
    let refused = |code| (ErrorClass::Refused(code), false);
    assert_eq!(seen, [outage, outage, refused(403), refused(429), refused(500)]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_not_read_its_roles_is_still_starting() {
    let scene = scene("reset reset 403 403 200 403 403 403 403");
    let mut seen = Vec::new();
    for _ in 0..4 {
        seen.push(scene.write(Access::Leader).await.map(|(class, _)| class));
    }
    let outage = Some(ErrorClass::Unreachable);
    assert_eq!(seen, [outage, outage, None, Some(ErrorClass::Refused(403))]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_from_just_before_the_server_was_ready_is_not_believed() {
    // In the last script, another request has ended the outage by then.
    for script in [
        "reset reset 403 200 200",
        "reset reset 404 200 200",
        "reset reset 200 403 200 200",
    ] {
        let scene = scene(script);
        assert_eq!(scene.write(Access::Author).await, Some((ErrorClass::Unreachable, None)));
        while scene.asked.lock().len() < script.split(' ').count() {
            assert_eq!(scene.write(Access::Author).await, None, "{script}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_answer_does_not_end_an_outage() {
    let scene = scene("reset reset");
    let sent = Instant::now();
    tokio::time::sleep(Duration::from_secs(1)).await;
    scene.write(Access::Leader).await;
    scene.transport.health.served(sent);
    assert!(scene.transport.health.is_offline());
}

#[tokio::test(start_paused = true)]
async fn an_owner_whose_crd_is_too_new_for_admission_is_no_failure_of_the_target() {
    let scene = scene("unmapped");
    assert_eq!(scene.write(Access::Author).await, Some((ErrorClass::Outdated, None)));
}
