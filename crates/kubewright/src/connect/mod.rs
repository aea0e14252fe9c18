//! The client that an operator's process talks to its cluster with.
//!
//! kube's own has one connection for each watch, does not know when one has died, and keeps the credentials that it
//! started with. Retries are not here: the runtime's transport decides those.

mod http2;
mod link;
mod session;
mod settings;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use kube::Client;
use kube::client::retry::RetryPolicy;
use kubewright_internal::LogOnce;
use tower::{BoxError, ServiceBuilder};

use self::link::Link;
use self::session::Session;
use self::settings::Origin;
pub(crate) use self::settings::{is_loopback, read_token};

/// A client, and what it does not reveal itself.
pub(crate) struct Connected {
    pub(crate) client: Client,
    /// The server's address.
    pub(crate) host: Option<String>,
    /// Whether it has a pod's ServiceAccount, and no kubeconfig.
    pub(crate) is_in_a_pod: bool,
}

/// Waits until there is a kubeconfig or a ServiceAccount.
pub(crate) async fn client(operator: &str) -> Connected {
    let mut log = LogOnce::default();
    loop {
        let mut origin = Origin::default();
        match open(operator, &mut origin).await {
            Ok((client, host)) => {
                return Connected {
                    client,
                    host: Some(host),
                    is_in_a_pod: origin.context.is_none(),
                };
            }
            Err(cause) if log.is_new(()) => tracing::error!(
                "no cluster is configured: {cause}. Set KUBECONFIG, or start a local one with `cargo xtask dev`. \
                 Retrying until there is one"
            ),
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// For a command, which does not wait.
pub(crate) async fn once(operator: &str, context: Option<String>) -> Result<(Client, String), String> {
    let opened = open(operator, &mut Origin { file: None, context }).await;
    opened.map_err(|cause| format!("no cluster is configured: {cause}. Set KUBECONFIG"))
}

/// For the cluster of this one kubeconfig.
pub(crate) async fn from_file(operator: &str, kubeconfig: PathBuf) -> Result<Client, String> {
    let mut origin = Origin {
        file: Some(kubeconfig),
        context: None,
    };
    Ok(open(operator, &mut origin).await?.0)
}

/// For the xtask, which finds a cluster as kubectl does.
pub(crate) async fn chosen(file: Option<PathBuf>, context: Option<String>) -> Result<(Client, String), String> {
    let (client, host) = open("xtask", &mut Origin { file, context }).await?;
    Ok((with_retries(client), host))
}

/// For a cluster that a Target names. Its credentials are replaced by a new client, and are never read again.
pub(crate) fn to_remote_cluster(config: kube::Config) -> BoxFuture<'static, Result<Client, String>> {
    Box::pin(async {
        let link = Arc::new(Link::new(config).await?);
        let send = move |request| {
            let link = link.clone();
            async move { link.send(request).await }
        };
        Ok(Client::new(tower::service_fn(send), "default"))
    })
}

/// For a command that runs without the runtime, and so without its transport.
pub(crate) fn with_retries(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let send = move |request| {
        let client = client.clone();
        async move { client.send(request).await.map_err(BoxError::from) }
    };
    let service = ServiceBuilder::new()
        .retry(RetryPolicy::server_retry())
        .service_fn(send);
    Client::new(service, namespace)
}

async fn open(operator: &str, origin: &mut Origin) -> Result<(Client, String), String> {
    let config = origin.load().await?;
    let namespace = config.default_namespace.clone();
    let host = config.cluster_url.host().unwrap_or_default();
    let port = config.cluster_url.port();
    let host = port.map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
    let session = Arc::new(Session::open(operator, origin.clone(), config).await?);
    let service = tower::service_fn(move |request| session.clone().send(request));
    Ok((Client::new(service, namespace), host))
}
