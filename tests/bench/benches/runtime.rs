//! What a lookup, a wake-up, a turn of the queue and a needless apply cost, beside few objects and beside many.
//!
//! A real runtime does the work. Only the API server is a stand-in, so that its time is left out.

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion};
use futures::stream;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame};
use k8s_openapi::api::core::v1::{ConfigMap, Service, ServiceAccount};
use kube::ResourceExt;
use kube::client::Body;
use kubewright_runtime::{Key, Outcome, Owned, Pass, Reconciler, Result, Runtime, Setup, Trigger, Watched};
use serde_json::{Value, json};
use tokio::sync::{broadcast, mpsc};

/// What the next pass repeats, and how often.
#[derive(Clone, Copy)]
enum Job {
    Nothing,
    Lookups(u64),
    Applies(u64),
}

/// Each ServiceAccount reads the ConfigMap of its name, and has a recheck in the queue.
struct Subject {
    maps: Watched<ConfigMap>,
    services: Owned<Service>,
    job: Arc<Mutex<Job>>,
    ended: mpsc::UnboundedSender<Duration>,
}

impl Reconciler for Subject {
    type Target = ServiceAccount;

    async fn reconcile(&self, account: &ServiceAccount, pass: &Pass<ServiceAccount>) -> Result<Outcome> {
        let name = account.name_any();
        let job = std::mem::replace(&mut *self.job.lock().unwrap(), Job::Nothing);
        self.maps.get(pass, &name)?;
        let spec = json!({"selector": {"app": name}, "ports": [{"port": 80, "targetPort": "http"}]});
        let service: Service = serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec}))?;
        let started = Instant::now();
        match job {
            Job::Nothing => {}
            Job::Lookups(count) => {
                for _ in 0..count {
                    drop(black_box(self.maps.get(pass, &name).unwrap()));
                }
            }
            Job::Applies(count) => {
                for _ in 0..count {
                    self.services.apply(pass, service.clone()).await?;
                }
            }
        }
        self.ended.send(started.elapsed())?;
        Ok(Outcome::waiting("Benchmark", "nothing is pruned").recheck_after(Duration::from_secs(3600)))
    }
}

fn object(index: usize, version: u64) -> Value {
    let name = format!("object-{index}");
    let version = version.to_string();
    let metadata = json!({"namespace": "bench", "name": name, "uid": name, "resourceVersion": version});
    json!({"metadata": metadata, "data": {"LOG_LEVEL": "info", "GREETING": "hello, world"}})
}

/// It lists `count` objects, echoes an apply, and passes `events` on to the watch of ConfigMaps.
fn server(count: usize, events: broadcast::Sender<Bytes>) -> kube::Client {
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let uri = request.uri().to_string();
        let events = events.clone();
        async move {
            if uri.contains("watch=true") {
                let events = if uri.contains("configmaps") {
                    events
                } else {
                    broadcast::channel(1).0
                };
                let frames = stream::unfold((events.subscribe(), events), async |(mut receiver, sender)| {
                    Some((
                        Ok::<_, Infallible>(Frame::data(receiver.recv().await.ok()?)),
                        (receiver, sender),
                    ))
                });
                return kube::Result::<_>::Ok(http::Response::new(StreamBody::new(frames).boxed_unsync()));
            }
            let answer = serde_json::from_slice(&request.into_body().collect_bytes().await?).map_or_else(
                |_| {
                    let items = (0..if uri.contains("/services?") { 0 } else { count }).map(|index| object(index, 2));
                    json!({"metadata": {"resourceVersion": "2"}, "items": items.collect::<Value>()})
                },
                |mut applied: Value| {
                    applied["metadata"]["resourceVersion"] = "3".into();
                    applied
                },
            );
            Ok(http::Response::new(Full::from(answer.to_string()).boxed_unsync()))
        }
    });
    kube::Client::new(service, "bench")
}

fn measure(criterion: &mut Criterion, count: usize) {
    let executor = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let _entered = executor.enter();
    let job = Arc::new(Mutex::new(Job::Nothing));
    let events = broadcast::channel(1).0;
    let ((ended, mut endings), mut trigger) = (mpsc::unbounded_channel(), Trigger::default());
    let runtime = Runtime::new("bench", "example.com").controller("subject", |setup: &mut Setup<Subject>| {
        trigger = setup.trigger();
        Subject {
            maps: setup.watches(),
            services: setup.owns(),
            job: job.clone(),
            ended,
        }
    });
    executor.spawn(runtime.run(server(count, events.clone()), std::future::pending()));
    let mut next_pass = || executor.block_on(endings.recv()).unwrap();
    for _ in 0..count {
        _ = next_pass();
    }

    let key = Key::new(Some("bench"), "object-5");
    let mut run = |wanted: Job| {
        *job.lock().unwrap() = wanted;
        trigger.wake(&key);
        next_pass()
    };
    criterion.bench_function(&format!("lookup/{count}"), |it| {
        it.iter_custom(|times| run(Job::Lookups(times)))
    });
    criterion.bench_function(&format!("no-op apply/{count}"), |it| {
        it.iter_custom(|times| run(Job::Applies(times)))
    });
    criterion.bench_function(&format!("queue/{count}"), |it| it.iter(|| run(Job::Nothing)));
    let mut version = 2;
    criterion.bench_with_input(BenchmarkId::new("wake-up", count), &(), |bencher, ()| {
        bencher.iter(|| {
            version += 1;
            events
                .send(format!("{}\n", json!({"type": "MODIFIED", "object": object(5, version)})).into())
                .unwrap();
            next_pass()
        });
    });
}

fn main() {
    let quick = Criterion::default()
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    let mut criterion = quick.configure_from_args();
    for count in [10, 100_000] {
        measure(&mut criterion, count);
    }
    criterion.final_summary();
}
