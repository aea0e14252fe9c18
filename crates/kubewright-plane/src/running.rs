use std::any::Any;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use kubewright_internal::description::CRDS_UNREAD;
use kubewright_tools::Supervised;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::connection::Connection;
use crate::control_plane::tail;
use crate::ports::Port;
use crate::usage::Usage;
use crate::{Request, Result, eventually};

pub(crate) enum Execution {
    Task {
        task: JoinHandle<Result<(), String>>,
        stop: Option<oneshot::Sender<()>>,
        /// While this lives, the operator's timers follow the cluster's clock.
        _timers: Box<dyn Any + Send + Sync>,
    },
    Process(Supervised),
}

pub(crate) struct Ports {
    pub(crate) health: Port,
    pub(crate) metrics: Port,
    pub(crate) has_secure_metrics: bool,
    pub(crate) webhook: Port,
}

/// An operator that is running. Dropping it is a crash: nothing is drained or released.
#[must_use = "the operator stops when this is dropped"]
pub struct Running {
    execution: Execution,
    /// How it ended, once that is known.
    ended: Option<Result<(), String>>,
    ports: Ports,
    kubeconfig: PathBuf,
    usage: Usage,
    /// It keeps the control plane up, and so is dropped last.
    _cluster: Connection,
}

impl Running {
    pub(crate) fn new(
        execution: Execution,
        ports: Ports,
        kubeconfig: PathBuf,
        usage: Usage,
        cluster: Connection,
    ) -> Self {
        Self {
            execution,
            ended: None,
            ports,
            kubeconfig,
            usage,
            _cluster: cluster,
        }
    }

    pub(crate) async fn ready(mut self) -> Result<Self> {
        // A test may be about a controller that cannot start yet.
        let url = self.health_url() + "/readyz?exclude=controllers&exclude=crds";
        let crds = self.health_url() + "/readyz/crds";
        let ended = eventually(async || match self.exit().await? {
            Some(exit) => Ok(Some(exit)),
            None => {
                // This comes first, as a listener that is not up yet would say nothing about the CRDs.
                get(&url).await?;
                match get(&crds).await {
                    Err(error) if error.to_string().contains(CRDS_UNREAD) => Err(error),
                    _ => Ok(None),
                }
            }
        });
        match ended
            .await
            .with_context(|| format!("the operator is not ready\n{}", self.tail()))?
        {
            Some(exit) => bail!("the operator ended as it started: {}", exit.err().unwrap_or_default()),
            None => Ok(self),
        }
    }

    /// The base URL of `/healthz` and `/readyz`.
    pub fn health_url(&self) -> String {
        format!("http://{}", self.ports.health.address())
    }

    /// The base URL of `/metrics` and your own routes.
    pub fn metrics_url(&self) -> String {
        let scheme = if self.ports.has_secure_metrics { "https" } else { "http" };
        format!("{scheme}://{}", self.ports.metrics.address())
    }

    /// The base URL of the webhooks.
    pub fn webhook_url(&self) -> String {
        format!("https://{}", self.ports.webhook.address())
    }

    /// A kubeconfig for the operator's ServiceAccount.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The sum of a metric's series that have all of these labels, each written as `name="value"`.
    pub async fn metric(&self, name: &str, labels: &[&str]) -> Result<f64> {
        let text = get(&(self.metrics_url() + "/metrics")).await?;
        let series = text
            .lines()
            .filter_map(|line| line.strip_prefix(name))
            .filter(|rest| rest.starts_with(['{', ' ']));
        let values = series.filter(|rest| labels.iter().all(|label| rest.contains(label)));
        let values = values.filter_map(|rest| rest.rsplit(' ').next()?.parse::<f64>().ok());
        values
            .reduce(|a, b| a + b)
            .with_context(|| format!("there is no metric {name} with {labels:?}"))
    }

    /// Every request of this launch that the API server has answered so far, from its audit log.
    pub fn requests(&self) -> Result<Vec<Request>> {
        self.usage.requests()
    }

    /// What a program has logged. An operator in this process logs to the test's output.
    pub fn log(&self) -> String {
        std::fs::read_to_string(self.kubeconfig.with_extension("log")).unwrap_or_default()
    }

    /// Asks it to shut down, as SIGTERM does, without waiting.
    pub fn terminate(&mut self) -> Result<()> {
        match &mut self.execution {
            Execution::Task { stop, .. } => drop(stop.take()),
            Execution::Process(process) => process.terminate()?,
        }
        Ok(())
    }

    /// Stops a program where it is, as a paused virtual machine would, or lets it go on.
    pub fn set_frozen(&self, frozen: bool) -> Result<()> {
        match &self.execution {
            Execution::Task { .. } => bail!("only a program can be frozen; start it with `Cluster::launch_program`"),
            Execution::Process(process) => Ok(process.set_frozen(frozen)?),
        }
    }

    /// `None` unless it is a program.
    #[doc(hidden)]
    pub fn process_id(&self) -> Option<u32> {
        match &self.execution {
            Execution::Task { .. } => None,
            Execution::Process(process) => Some(process.id()),
        }
    }

    /// Shuts it down and waits. It is an error if the operator does not end cleanly.
    pub async fn stop(&mut self) -> Result<()> {
        self.terminate()?;
        let exit = eventually(async || self.exit().await?.context("the operator is still running")).await?;
        exit.map_err(|cause| anyhow!("the operator failed: {cause}"))
    }

    async fn exit(&mut self) -> Result<Option<Result<(), String>>> {
        let tail = || tail(&self.kubeconfig.with_extension("log"));
        self.ended = match &mut self.execution {
            _ if self.ended.is_some() => self.ended.take(),
            Execution::Task { task, .. } if task.is_finished() => Some(match task.await {
                Ok(ended) => ended,
                Err(panic) => Err(panic.to_string()),
            }),
            Execution::Task { .. } => None,
            Execution::Process(process) => process.status()?.map(|status| {
                if status.success() {
                    Ok(())
                } else {
                    Err(format!("{status}\n{}", tail()))
                }
            }),
        };
        Ok(self.ended.clone())
    }

    fn tail(&self) -> String {
        tail(&self.kubeconfig.with_extension("log"))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        match &self.execution {
            Execution::Task { task, .. } => task.abort(),
            // The harness shows this only if the test fails.
            Execution::Process(_) if self.ended != Some(Ok(())) && !self.tail().is_empty() => {
                eprintln!("The operator's log ends:\n{}", self.tail())
            }
            Execution::Process(_) => {}
        }
    }
}

async fn get(url: &str) -> Result<String> {
    let client = kubewright_tools::agent().proxy(None).http_status_as_error(false);
    let request = client.build().new_agent().get(url);
    let exchange = move || {
        let (head, mut body) = request.call()?.into_parts();
        anyhow::Ok((head.status, body.with_config().read_to_string()?))
    };
    let (status, text) = tokio::task::spawn_blocking(exchange).await??;
    ensure!(status.is_success(), "{url} answers {status}: {text}");
    Ok(text)
}
