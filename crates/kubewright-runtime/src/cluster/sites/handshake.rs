//! Asks a remote server which cluster it is, and who we are there.
//!
//! A tenant chooses the server, and reads our messages. So they never quote its answers.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use serde_json::{Value, json};

use crate::model::text;

/// The uid of this namespace lasts as long as the cluster does, and a restore of etcd keeps it.
const LANDMARK: &str = "/api/v1/namespaces/kube-system";
const REVIEWS: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
const DEADLINE: Duration = Duration::from_secs(5);
const LONGEST_ANSWER: usize = 1 << 20;
const LONGEST_UID: usize = 64;

/// The cluster's id. It also shows that the server is there, and accepts the credentials.
pub(super) async fn cluster_id(client: &kube::Client) -> Result<String, String> {
    let (status, answer) = ask(client, Request::get(LANDMARK), &Value::Null).await?;
    let is_a_uid = |uid: &&str| uid.len() <= LONGEST_UID && uid.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    match answer["metadata"]["uid"].as_str().filter(is_a_uid) {
        Some(uid) if status.is_success() => Ok(uid.to_owned()),
        _ if status == StatusCode::UNAUTHORIZED => Err("it does not accept the credentials; renew them".to_owned()),
        _ if status == StatusCode::FORBIDDEN => {
            Err("the credentials may not get the namespace kube-system; apply deploy/remote there".to_owned())
        }
        _ => Err(format!("it answers {status}, and not with its namespace kube-system")),
    }
}

/// All that the server's authorizer knows of us. `None` if it will not say.
pub(super) async fn user(client: &kube::Client) -> Result<Option<String>, String> {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let (_, mut answer) = ask(client, Request::post(REVIEWS), &review).await?;
    let Some(user) = answer.pointer_mut("/status/userInfo") else {
        return Ok(None);
    };
    // This one differs for each token or certificate of a user, and grants nothing.
    if let Some(extra) = user.get_mut("extra").and_then(Value::as_object_mut) {
        extra.remove("authentication.kubernetes.io/credential-id");
    }
    Ok(Some(user.to_string()))
}

async fn ask(client: &kube::Client, head: http::request::Builder, body: &Value) -> Result<(StatusCode, Value), String> {
    let body = if body.is_null() {
        Body::empty()
    } else {
        body.to_string().into_bytes().into()
    };
    let request = head.header(CONTENT_TYPE, "application/json").body(body);
    let exchange = async {
        let request = request.map_err(|error| error.to_string())?;
        let response = client.send(request).await.map_err(|error| text::chain(&error))?;
        let (head, body) = response.into_parts();
        let body = Limited::new(body, LONGEST_ANSWER).collect().await;
        let body = body.map_err(|error| text::chain(&*error))?.to_bytes();
        Ok((head.status, serde_json::from_slice(&body).unwrap_or_default()))
    };
    let answer = tokio::time::timeout(DEADLINE, exchange).await;
    answer.map_err(|_| format!("it gives no answer within {} s", DEADLINE.as_secs()))?
}
