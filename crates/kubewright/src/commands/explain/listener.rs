//! Asks the route of one operator.

use std::path::{Path, PathBuf};
use std::time::Duration;

use http::Uri;
use kubewright_internal::description::EXPLAIN_PATH;
use kubewright_internal::explanation::{Explanation, Question, Refusal};

use crate::cli::{Explain, Flags};
use crate::connect;

const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

fn own_url(flags: &Flags) -> Result<Uri, String> {
    let mut address = flags
        .metrics_bind_address
        .0
        .ok_or("the metrics listener is off; give --url")?;
    if address.ip().is_unspecified() {
        address.set_ip([127, 0, 0, 1].into());
    }
    format!("{}://{address}", if flags.metrics_secure { "https" } else { "http" })
        .parse()
        .map_err(|_| "give --url".to_owned())
}

pub(super) fn is_in_a_pod() -> bool {
    Path::new(POD_TOKEN).exists() && std::env::var_os("KUBECONFIG").is_none()
}

/// The outer error is that no operator answers, and the inner one that it has nothing to explain.
pub(super) async fn ask(args: &Explain, flags: &Flags) -> Result<Result<Explanation, String>, String> {
    let url = args.url.clone().map_or_else(|| own_url(flags), Ok)?;
    let mut config = kube::Config::new(url.clone());
    // The certificate is self-signed by default, and a port-forward has no name that it could hold.
    config.accept_invalid_certs = connect::is_loopback(&url);
    config.default_retry = false;
    // The pod's token goes only to the operator in the same pod, and never to a URL that was given.
    let may_use_pod_token = args.url.is_none() && flags.metrics_secure && Path::new(POD_TOKEN).exists();
    let own_token = may_use_pod_token.then(|| PathBuf::from(POD_TOKEN));
    if let Some(file) = args.token_file.clone().or(own_token) {
        config.auth_info.token = Some(connect::read_token(&file)?.into());
    }

    let (namespace, name) = args
        .object
        .split_once('/')
        .map_or((None, &*args.object), |(namespace, name)| (Some(namespace), name));
    let question = Question {
        kind: args.kind.clone(),
        namespace: namespace.map(str::to_owned),
        name: name.to_owned(),
    };
    let exchange = async {
        let request = http::Request::get(format!("{EXPLAIN_PATH}?{}", serde_urlencoded::to_string(question)?));
        let (head, body) = kube::Client::try_from(config)?
            .send(request.body(Vec::new().into())?)
            .await?
            .into_parts();
        Ok::<_, Box<dyn std::error::Error>>((
            head.status,
            String::from_utf8_lossy(&body.collect_bytes().await?).into_owned(),
        ))
    };
    let answered = tokio::time::timeout(Duration::from_secs(30), exchange)
        .await
        .map_err(Into::into)
        .flatten();
    let (status, body) = answered.map_err(|error| format!("cannot reach an operator at {url}: {error}"))?;
    if let Ok(Refusal { error }) = serde_json::from_str(&body) {
        return Ok(Err(error));
    }
    serde_json::from_str(&body)
        .map(Ok)
        .map_err(|_| format!("{url} answers {status}: {}", body.trim()))
}
