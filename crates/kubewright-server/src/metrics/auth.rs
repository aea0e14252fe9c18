use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};
use kubewright_api::Grant;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use tokio::time::Instant;

const REMEMBERED: usize = 1024;
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);
/// Callers with made-up tokens can keep only this many reviews open at the API server.
const CONCURRENT_REVIEWS: usize = 4;

/// Lets a request through only if its bearer token is a user whom RBAC allows to use that path, as for the API
/// server's own `/metrics`. A yes is remembered for a minute, and a no for five seconds.
pub struct Authorizer {
    client: Shared<BoxFuture<'static, Client>>,
    /// By the hash of the token, verb and path.
    verdicts: Mutex<HashMap<Vec<u8>, (StatusCode, Instant)>>,
    reviews: Semaphore,
}

impl Authorizer {
    /// The RBAC rules that this needs.
    pub fn grants() -> [Grant; 2] {
        [
            Grant::of::<TokenReview>(["create"]),
            Grant::of::<SubjectAccessReview>(["create"]),
        ]
        .map(Grant::cluster_wide)
    }

    /// Guards every route of `router`. Requests wait for `client`.
    pub fn protect(router: Router, client: impl Future<Output = Client> + Send + 'static) -> Router {
        let client = client.boxed().shared();
        let reviews = Semaphore::new(CONCURRENT_REVIEWS);
        let authorizer = Arc::new(Self {
            client,
            verdicts: Mutex::default(),
            reviews,
        });
        router.layer(from_fn(move |request: Request, next: Next| {
            let authorizer = authorizer.clone();
            let credentials = request
                .headers()
                .get(header::AUTHORIZATION)
                .and_then(|value| value.to_str().ok());
            let token = credentials
                .and_then(|text| text.split_once(' '))
                .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
            let token = token.map_or("", |(_, token)| token.trim()).to_owned();
            let verb = request.method().as_str().to_lowercase();
            let path = request.uri().path().to_owned();
            async move {
                match authorizer.verdict(token, verb, path).await {
                    StatusCode::OK => next.run(request).await,
                    code @ StatusCode::UNAUTHORIZED => (code, "send a valid bearer token\n").into_response(),
                    code @ StatusCode::FORBIDDEN => (
                        code,
                        "bind the operator's role for this path: metrics-reader, or explain-reader\n",
                    )
                        .into_response(),
                    code => (code, "cannot ask the API server who you are\n").into_response(),
                }
            }
        }))
    }

    async fn verdict(&self, token: String, verb: String, path: String) -> StatusCode {
        if token.is_empty() {
            return StatusCode::UNAUTHORIZED;
        }
        let key = Sha256::digest(format!("{verb} {path} {token}")).to_vec();
        if let Some((verdict, _)) = self
            .verdicts
            .lock()
            .get(&key)
            .filter(|(_, until)| Instant::now() < *until)
        {
            return *verdict;
        }
        let verdict = match tokio::time::timeout(REVIEW_TIMEOUT, self.review(token, verb, path)).await {
            Ok(Ok(verdict)) => verdict,
            Ok(Err(kube::Error::Api(status))) => {
                tracing::error!("cannot authorize a metrics request: {}", status.message);
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            _ => return StatusCode::SERVICE_UNAVAILABLE,
        };
        let now = Instant::now();
        let mut verdicts = self.verdicts.lock();
        verdicts.retain(|_, (_, until)| now < *until);
        if verdicts.len() < REMEMBERED {
            verdicts.insert(
                key,
                (
                    verdict,
                    now + Duration::from_secs(if verdict.is_success() { 60 } else { 5 }),
                ),
            );
        }
        verdict
    }

    async fn review(&self, token: String, verb: String, path: String) -> kube::Result<StatusCode> {
        let client = self.client.clone().await;
        let params = PostParams::default();
        let _permit = self.reviews.acquire().await;
        let review = TokenReview {
            spec: TokenReviewSpec {
                token: kubewright_internal::field(token),
                audiences: None,
            },
            ..TokenReview::default()
        };
        let status = Api::all(client.clone())
            .create(&params, &review)
            .await?
            .status
            .unwrap_or_default();
        let (Some(true), Some(user)) = (status.authenticated, status.user) else {
            return Ok(StatusCode::UNAUTHORIZED);
        };
        let spec = SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            non_resource_attributes: Some(NonResourceAttributes {
                path: Some(path),
                verb: Some(verb),
            }),
            resource_attributes: None,
        };
        let review = SubjectAccessReview {
            spec,
            ..SubjectAccessReview::default()
        };
        let allowed = Api::all(client)
            .create(&params, &review)
            .await?
            .status
            .is_some_and(|status| status.allowed);
        Ok(if allowed { StatusCode::OK } else { StatusCode::FORBIDDEN })
    }
}
