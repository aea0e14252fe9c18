use std::time::Duration;

use kube::{Client, Config};

/// Waits until there is a kubeconfig or a ServiceAccount. Returns a client, and the server's address.
pub(crate) async fn client() -> (Client, Option<String>) {
    let mut logged = false;
    loop {
        match attempt().await {
            Ok(connected) => return connected,
            Err(cause) if !std::mem::replace(&mut logged, true) => tracing::error!(
                "no cluster is configured: {cause}. Set KUBECONFIG, or start a local one with `cargo xtask dev`. \
                 Retrying until there is one"
            ),
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn attempt() -> Result<(Client, Option<String>), String> {
    // A YAML error goes on to quote the kubeconfig, credentials and all.
    let first_line = |error: &dyn std::fmt::Display| error.to_string().lines().next().unwrap_or_default().to_owned();
    let config = Config::infer().await.map_err(|error| first_line(&error))?;
    let url = &config.cluster_url;
    let host = url.host().map(|host| url.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}")));
    Ok((Client::try_from(config).map_err(|error| first_line(&error))?, host))
}
