//! Keeps the credentials and the CAs current.

use std::sync::Arc;
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderValue, Request, Response, StatusCode};
use kube::Config;
use kube::client::Body;
use kubewright_internal::LogOnce;
use kubewright_internal::description::user_agent;
use tokio::sync::Mutex;
use tokio::time::Instant;
use tower::BoxError;

use super::http2::Answer;
use super::link::Link;
use super::settings::{Credentials, Origin};

/// How often the files are read again while all is well.
const CHECK: Duration = Duration::from_secs(30);
/// And at most how often after a failure.
const URGENT_CHECK: Duration = Duration::from_secs(1);

pub(super) struct Session {
    user_agent: Option<HeaderValue>,
    /// It is held while a plugin gets new credentials, so that the requests wait for those.
    state: Mutex<State>,
}

struct State {
    origin: Origin,
    link: Arc<Link>,
    credentials: Credentials,
    checked_at: Instant,
    /// The worst that has happened on `link` since the last check.
    sign: Option<Sign>,
    log: LogOnce,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    /// The server may have a new CA.
    NoConnection,
    Unauthorized,
}

impl Session {
    pub(super) async fn open(operator: &str, origin: Origin, config: Config) -> Result<Self, String> {
        let state = State {
            origin,
            credentials: Credentials::of(&config),
            link: Arc::new(Link::new(config).await?),
            checked_at: Instant::now(),
            sign: None,
            log: LogOnce::default(),
        };
        Ok(Self {
            user_agent: user_agent(operator).try_into().ok(),
            state: Mutex::new(state),
        })
    }

    pub(super) async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<Answer>, BoxError> {
        if let Some(user_agent) = &self.user_agent {
            request.headers_mut().entry(USER_AGENT).or_insert(user_agent.clone());
        }
        let link = self.link().await?;
        let result = link.send(request).await;
        let sign = match &result {
            Ok(response) if response.status() == StatusCode::UNAUTHORIZED => Sign::Unauthorized,
            Ok(_) => return result,
            Err(_) => Sign::NoConnection,
        };
        let mut state = self.state.lock().await;
        if Arc::ptr_eq(&state.link, &link) {
            state.sign = state.sign.max(Some(sign));
        }
        result
    }

    async fn link(self: &Arc<Self>) -> Result<Arc<Link>, BoxError> {
        {
            let state = self.state.lock().await;
            if !state.is_due() {
                return Ok(state.link.clone());
            }
        }
        // This is a task of its own, so that a request which gives up does not leave a plugin's work unused.
        let session = self.clone();
        let renewal = async move {
            let mut state = session.state.lock().await;
            if state.is_due() {
                state.check().await;
            }
            state.link.clone()
        };
        Ok(tokio::spawn(renewal).await?)
    }
}

impl State {
    fn is_due(&self) -> bool {
        self.checked_at.elapsed() >= if self.sign.is_some() { URGENT_CHECK } else { CHECK }
    }

    async fn check(&mut self) {
        match self.renew().await {
            Ok(()) => drop(self.log.recover()),
            Err(why) if self.log.is_new(()) => tracing::warn!("keeping the last good credentials: {why}"),
            Err(_) => {}
        }
        self.checked_at = Instant::now();
        self.sign = None;
    }

    async fn renew(&mut self) -> Result<(), String> {
        let config = self.origin.load().await?;
        if config.cluster_url != self.link.config.cluster_url {
            return Err("the kubeconfig now names another server; restart the operator to go there".to_owned());
        }
        let credentials = Credentials::of(&config);
        let needs_plugin = self.sign == Some(Sign::Unauthorized) && config.auth_info.exec.is_some();
        if needs_plugin || credentials != self.credentials {
            self.link = Arc::new(Link::new(config).await?);
            self.credentials = credentials;
        }
        Ok(())
    }
}
