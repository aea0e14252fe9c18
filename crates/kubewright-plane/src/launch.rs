//! Installs an operator, and starts it as its ServiceAccount.

use std::any::Any;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubewright_install::Install;
use kubewright_internal::description::Description;
use kubewright_tools::Supervised;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::connection::Connection;
pub use crate::ports::Port;
use crate::running::{Execution, Ports, Running};
use crate::usage::Usage;
use crate::{install, objects};

/// What the launcher chooses.
#[derive(Default)]
pub struct Settings {
    pub flags: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// Whether a program logs to our own standard error.
    pub inherit_output: bool,
    /// Without it, each launch has a new one.
    pub metrics_port: Option<Port>,
}

/// An operator whose CRDs, RBAC and webhooks are installed, and that has yet to start.
pub struct Prepared {
    /// All that it is to be started with.
    pub settings: Settings,
    pub kubeconfig: PathBuf,
    cluster: Connection,
    ports: Ports,
    usage: Usage,
}

impl Prepared {
    pub async fn new(cluster: Connection, description: &Description, mut settings: Settings) -> Result<Self> {
        let is_secure_flag = |flag: &String| flag == "--metrics-secure" || flag == "--metrics-secure=true";
        let is_secure_variable =
            |(name, value): &(String, String)| name == "OPERATOR_METRICS_SECURE" && value == "true";
        let ports = Ports {
            has_secure_metrics: settings.flags.iter().any(is_secure_flag)
                || settings.variables.iter().any(is_secure_variable),
            health: Port::reserve()?,
            metrics: settings.metrics_port.take().map_or_else(Port::reserve, Ok)?,
            webhook: Port::reserve()?,
        };
        let namespace = description.names().namespace();
        let url = format!("https://{}", ports.webhook.address());
        let install = Install {
            webhook_url: Some(&url),
            ..Install::new(description, &namespace)
        };
        let kubeconfig = cluster
            .plane()?
            .directory
            .join(format!("operator-{:016x}", fastrand::u64(..)));
        if settings
            .flags
            .iter()
            .any(|flag| flag.starts_with("--namespace-selector"))
        {
            for object in install.namespace_selector_rbac() {
                objects::apply(&cluster.client(), &object, "").await?;
            }
        }
        let usage = install::with_service_account(&cluster, install, &kubeconfig).await?;

        let mut flags = vec![
            format!("--health-probe-bind-address={}", ports.health.address()),
            format!("--metrics-bind-address={}", ports.metrics.address()),
        ];
        flags.extend(
            description
                .serves_webhooks()
                .then(|| format!("--webhook-bind-address={}", ports.webhook.address())),
        );
        settings.flags.splice(..0, flags);
        Ok(Self {
            settings,
            kubeconfig,
            cluster,
            ports,
            usage,
        })
    }

    /// Starts its executable, and waits until it is ready.
    pub async fn spawn(self, program: &Path) -> Result<Running> {
        let Settings {
            flags,
            variables,
            inherit_output,
            ..
        } = &self.settings;
        let log = File::create(self.kubeconfig.with_extension("log"))?;
        let output = log.try_clone()?;
        let process = Supervised::spawn(program, |command| {
            let command = command
                .args(flags)
                .env("KUBECONFIG", &self.kubeconfig)
                .envs(variables.clone());
            if *inherit_output {
                command
            } else {
                command.stdout(output).stderr(log)
            }
        })?;
        self.ready(Execution::Process(process)).await
    }

    /// For an operator that the caller has started in this process. It ends when `stop` is dropped, and `timers` live as long.
    pub async fn attach(
        self,
        task: JoinHandle<Result<(), String>>,
        stop: oneshot::Sender<()>,
        timers: Box<dyn Any + Send + Sync>,
    ) -> Result<Running> {
        self.ready(Execution::Task {
            task,
            stop: Some(stop),
            _timers: timers,
        })
        .await
    }

    async fn ready(self, execution: Execution) -> Result<Running> {
        Running::new(execution, self.ports, self.kubeconfig, self.usage, self.cluster)
            .ready()
            .await
    }
}

pub fn describe(program: &Path) -> Result<Description> {
    let output = Command::new(program)
        .arg("describe")
        .output()
        .with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout)
        .with_context(|| format!("{} is not a Kubewright operator", program.display()))
}
