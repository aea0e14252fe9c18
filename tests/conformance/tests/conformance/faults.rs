//! Trouble between an operator and the API server.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use kube::Client;
use kube::client::Body;
use tokio::sync::watch;

use crate::signs::Positions;

const EXPIRED: &str = r#"{"type":"ERROR","object":{"status":"Failure","reason":"Expired","code":410}}
"#;

#[derive(Default)]
struct State {
    held: HashSet<&'static str>,
    expiries: HashMap<&'static str, u32>,
    stalled: HashSet<&'static str>,
    stalled_lists: HashSet<&'static str>,
    /// Watches that are older than the last change of this stay open, and say nothing.
    mutings: u32,
    slow_responses: bool,
    offline: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Faults {
    state: watch::Sender<State>,
    /// Of the watches of the latest launch.
    pub(crate) positions: Positions,
}

impl Faults {
    /// Watches of this resource deliver nothing until `resume` or `expire`.
    pub(crate) fn hold(&self, resource: &'static str) {
        self.state.send_modify(|state| state.held.extend([resource]));
    }

    /// Other requests for this resource get no answer either. It can also be the first word of objects' names.
    pub(crate) fn stall(&self, resource: &'static str) {
        self.hold(resource);
        self.state.send_modify(|state| state.stalled.extend([resource]));
    }

    /// Lists of this resource get no answer until `resume`. Watches and requests for single objects do.
    pub(crate) fn stall_lists(&self, resource: &'static str) {
        self.state.send_modify(|state| state.stalled_lists.extend([resource]));
    }

    pub(crate) fn resume(&self, resource: &'static str) {
        self.state.send_modify(|state| {
            state.held.remove(resource);
            state.stalled.remove(resource);
            state.stalled_lists.remove(resource);
        });
    }

    /// Ends its watches with a 410, losing what they held back.
    pub(crate) fn expire(&self, resource: &'static str) {
        self.state
            .send_modify(|state| *state.expiries.entry(resource).or_default() += 1);
        self.resume(resource);
    }

    pub(crate) fn mute_open_watches(&self) {
        self.state.send_modify(|state| state.mutings += 1);
    }

    /// Each write's watch event arrives before its response.
    pub(crate) fn slow_responses(&self) {
        self.state.send_modify(|state| state.slow_responses = true);
    }

    /// New requests fail as if nothing listened.
    pub(crate) fn set_offline(&self, offline: bool) {
        self.state.send_modify(|state| state.offline = offline);
    }

    pub(crate) fn wrap(self, client: Client) -> Client {
        self.positions.reset();
        let namespace = client.default_namespace().to_owned();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let client = client.clone();
            let mut state = self.state.subscribe();
            let positions = self.positions.clone();
            async move {
                let path = request.uri().path().to_owned();
                let concerns = move |resource: &&str| {
                    path.split('/')
                        .any(|segment| segment.split('-').next() == Some(resource))
                };
                let watching = request.uri().to_string().contains("watch=true");
                let writing = !request.method().is_safe();
                let mut follow = watching.then(|| positions.follow(request.uri()));
                let _ = state.wait_for(|state| !state.stalled.iter().any(&concerns)).await;
                let last_segment = request.uri().path().rsplit('/').next().unwrap().to_owned();
                let _ = state
                    .wait_for(|state| watching || !state.stalled_lists.contains(&*last_segment))
                    .await;
                if state.borrow().offline {
                    return Err(kube::Error::Service("connection refused".into()));
                }
                let count = {
                    let concerns = concerns.clone();
                    move |state: &State| {
                        state
                            .expiries
                            .iter()
                            .filter(|(r, _)| concerns(r))
                            .map(|(_, n)| n)
                            .sum::<u32>()
                    }
                };
                let expiries = count(&state.borrow());
                let mutings = state.borrow().mutings;
                let response = client.send(request).await?;
                // A refusal is no stream of events.
                if !response.status().is_success() {
                    follow = None;
                }
                if writing && state.borrow().slow_responses {
                    tokio::time::sleep(Duration::from_millis(150)).await;
                }
                Ok(response.map(|body| {
                    let chunks = stream::unfold(Some((body.into_data_stream(), state)), move |open| {
                        let count = count.clone();
                        let concerns = concerns.clone();
                        async move {
                            let (mut body, mut state) = open?;
                            let mut expiry = state.clone();
                            let next = async {
                                let chunk = body.next().await;
                                let _ = state.wait_for(|state| !watching || !state.held.iter().any(&concerns)).await;
                                let _ = state.wait_for(|state| !watching || state.mutings == mutings).await;
                                chunk
                            };
                            tokio::select! {
                                biased;
                                true = async { expiry.wait_for(|state| count(state) > expiries).await.is_ok() }, if watching => {
                                    Some((Ok(Bytes::from(EXPIRED)), None))
                                }
                                chunk = next => Some((chunk?, Some((body, state)))),
                            }
                        }
                    });
                    let chunks = chunks.inspect(move |chunk| {
                        if let (Some(follow), Ok(chunk)) = (&mut follow, chunk) {
                            follow(chunk);
                        }
                    });
                    StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data)))
                }))
            }
        });
        Client::new(service, namespace)
    }
}
