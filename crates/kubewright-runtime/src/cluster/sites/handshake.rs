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

/// What Kubernetes, EKS, GKE and Rancher say of one token or certificate of a user. None of it grants anything.
const OF_ONE_CREDENTIAL: [&str; 7] = [
    "authentication.kubernetes.io/credential-id",
    "accessKeyId",
    "arn",
    "sessionName",
    "iam.gke.io/user-assertion",
    "user-assertion.cloud.google.com",
    "requesttokenid",
];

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
    Ok(answer.pointer_mut("/status/userInfo").map(|user| lasting(user.take())))
}

/// A user without what is new with each credential, so that the caches outlast a renewal.
fn lasting(mut user: Value) -> String {
    // EKS puts the session into the user's name. One that a person chose may have a RoleBinding, but not one made from the time.
    let is_made_up = |session: &&str| {
        session
            .split(|it: char| !it.is_ascii_digit())
            .any(|digits| digits.len() >= 10)
    };
    let session = user["extra"]["sessionName"][0].as_str().filter(is_made_up);
    if let Some((name, session)) = user["username"].as_str().zip(session) {
        user["username"] = name.replace(session, "").into();
    }
    if let Some(extra) = user.get_mut("extra").and_then(Value::as_object_mut) {
        extra.retain(|name, _| !OF_ONE_CREDENTIAL.contains(&name.as_str()));
    }
    user.to_string()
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The fields are those of `pkg/server/server.go` in aws-iam-authenticator.
    fn on_eks(role: &str, session: &str, key: &str) -> String {
        let arn = format!("arn:aws:sts::111122223333:assumed-role/{role}/{session}");
        let canonical = format!("arn:aws:iam::111122223333:role/{role}");
        let extra = json!({"accessKeyId": [key], "arn": [arn], "canonicalArn": [canonical], "sessionName": [session]});
        lasting(json!({"username": arn, "groups": ["system:authenticated"], "extra": extra}))
    }

    #[test]
    fn a_new_session_is_the_same_user_unless_it_could_have_rights_of_its_own() {
        assert_eq!(
            on_eks("hub", "EKSGetTokenAuth", "A"),
            on_eks("hub", "EKSGetTokenAuth", "B")
        );
        assert_eq!(
            on_eks("hub", "botocore-session-1893456000", "A"),
            on_eks("hub", "botocore-session-1893456900", "B")
        );
        assert_ne!(on_eks("hub", "team-a", "A"), on_eks("hub", "team-b", "A"));
        assert_ne!(on_eks("hub", "1893456000", "A"), on_eks("other", "1893456000", "A"));
    }
}
