//! The reference operator on kind, with real pods. `cargo xtask e2e` deploys it and runs these one at a time.

mod addon;
mod availability;
mod cache;
mod install;
mod webapp;

use std::process::Command;

use anyhow::ensure;
use kubewright_test::{Cluster, Result, Sandbox, eventually};
use kubewright_tools::Tool;
use serde_json::json;
use webapp_api::v1::WebApp;

fn image() -> String {
    std::env::var("KUBEWRIGHT_E2E_IMAGE").unwrap()
}

fn operator_namespace() -> String {
    std::env::var("KUBEWRIGHT_E2E_NAMESPACE").unwrap()
}

/// A WebApp that needs no registry: it runs the operator's image, which serves /healthz wherever its config says.
fn webapp(name: &str) -> WebApp {
    let config = json!({"OPERATOR_HEALTH_PROBE_BIND_ADDRESS": ":9000"});
    serde_json::from_value(
        json!({"metadata": {"name": name}, "spec": {"image": image(), "port": 9000, "config": config}}),
    )
    .unwrap()
}

async fn ready_webapp(cluster: &Cluster) -> Result<Sandbox> {
    let sandbox = cluster.sandbox().await?;
    sandbox.apply(&webapp("web")).await?;
    sandbox.wait_ready::<WebApp>("web").await?;
    Ok(sandbox)
}

/// A GET through a Service, by way of the API server's proxy.
async fn proxy(cluster: &Cluster, namespace: &str, service: &str, path: &str) -> kube::Result<String> {
    let uri = format!("/api/v1/namespaces/{namespace}/services/{service}/proxy{path}");
    cluster
        .client()
        .request_text(http::Request::get(uri).body(Vec::new()).unwrap())
        .await
}

async fn wait_for_answer(cluster: &Cluster, sandbox: &Sandbox) -> Result<String> {
    eventually(async || Ok(proxy(cluster, sandbox.name(), "web:80", "/healthz").await?)).await
}

/// Runs a program at the root of the repository, against the kind cluster only.
async fn run(program: impl AsRef<std::ffi::OsStr>, line: &str) -> Result<String> {
    let mut command = Command::new(program);
    command
        .args(line.split_whitespace())
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    command.env("KUBECONFIG", Cluster::e2e().await?.kubeconfig());
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    let output = tokio::task::spawn_blocking(move || command.output()).await??;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(output.status.success(), "{line}: {text}");
    Ok(text)
}

async fn kubectl(line: &str) -> Result<String> {
    run(Tool::KUBECTL.path().await?, line).await
}

async fn xtask(line: &str) -> Result<String> {
    run(env!("CARGO"), &format!("xtask {line}")).await
}
