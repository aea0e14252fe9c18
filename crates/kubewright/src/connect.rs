use std::time::Duration;

use kube::config::KubeConfigOptions;
use kube::{Client, Config};
use kubewright_internal::LogOnce;

/// Waits until there is a kubeconfig or a ServiceAccount. Returns a client, and the server's address.
pub(crate) async fn client() -> (Client, Option<String>) {
    let mut log = LogOnce::default();
    loop {
        match config(None).await.and_then(open) {
            Ok((client, host)) => return (client, Some(host)),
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
pub(crate) async fn once(context: Option<String>) -> Result<(Client, String), String> {
    config(context)
        .await
        .and_then(open)
        .map_err(|cause| format!("no cluster is configured: {cause}. Set KUBECONFIG"))
}

/// A YAML error goes on to quote the kubeconfig, credentials and all.
fn first_line(error: impl std::fmt::Display) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

async fn config(context: Option<String>) -> Result<Config, String> {
    match context {
        None => Config::infer().await.map_err(first_line),
        context => Config::from_kubeconfig(&KubeConfigOptions {
            context,
            ..KubeConfigOptions::default()
        })
        .await
        .map_err(first_line),
    }
}

fn open(config: Config) -> Result<(Client, String), String> {
    let host = config.cluster_url.host().unwrap_or_default();
    let port = config.cluster_url.port();
    let host = port.map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"));
    Ok((Client::try_from(config).map_err(first_line)?, host))
}
