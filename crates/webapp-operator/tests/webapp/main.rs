//! The reference operator's executable on a local control plane.

#![allow(
    clippy::unit_arg,
    reason = "`Ok(ensure!(..))` is the shortest check for `eventually`"
)]

mod commands;
mod faults;
mod histories;
mod leaders;
mod process;
mod reconcile;
mod slots;
mod storage;
mod telemetry;
mod webhooks;

use anyhow::ensure;
use kubewright_test::{Cluster, Launch, Result, Running, Sandbox, eventually};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};
use webapp_api::v1::WebApp;

const PROGRAM: &str = env!("CARGO_BIN_EXE_webapp-operator");

/// The shared control plane, for one test at a time, since there is one CRD and one webhook configuration.
struct Turn {
    cluster: Cluster,
    sandbox: Sandbox,
    _turn: MutexGuard<'static, ()>,
}

impl Turn {
    async fn take() -> Result<Self> {
        static TURN: Mutex<()> = Mutex::const_new(());
        let _turn = TURN.lock().await;
        let cluster = Cluster::shared().await?;
        Ok(Self {
            sandbox: cluster.sandbox().await?,
            cluster,
            _turn,
        })
    }

    fn launch(&self) -> Launch {
        self.cluster
            .launch_program(PROGRAM)
            .flag(format!("--namespace={}", self.sandbox.name()))
    }

    /// Applies a WebApp, and waits until a pass has dealt with it.
    async fn reconcile(&self, name: &str, spec: Value) -> Result<WebApp> {
        self.sandbox.apply(&webapp(name, spec)).await?;
        let observed = |app: &WebApp| {
            app.status
                .as_ref()
                .and_then(|status| status.standard.observed_generation())
        };
        self.sandbox
            .wait_for(name, |app: &WebApp| observed(app) == app.metadata.generation)
            .await
    }
}

fn webapp(name: &str, spec: Value) -> WebApp {
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
}

async fn wait_for_log(operator: &Running, text: &str) -> Result<()> {
    eventually(async || {
        Ok(ensure!(
            operator.log().contains(text),
            "no {text:?} in:\n{}",
            operator.log()
        ))
    })
    .await
}

async fn get(url: String) -> Result<String> {
    Ok(kubewright_tools::http_client()
        .no_proxy()
        .build()?
        .get(url)
        .send()
        .await?
        .text()
        .await?)
}
