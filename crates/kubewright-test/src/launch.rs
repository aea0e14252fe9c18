use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use kube::Client;
use kubewright::Operator;
use kubewright_install::Install;
use kubewright_internal::description::Description;
use kubewright_tools::Supervised;
use tokio::sync::oneshot;

use crate::connection::Connection;
use crate::ports::Port;
use crate::running::{Execution, Ports};
use crate::{Result, Running, install, logging, objects, site_servers};

pub(crate) enum Launched {
    InProcess(Box<Operator>),
    Program(PathBuf),
}

/// How to run an operator. Each replica of one operator is a launch of its own, and the last one gets the webhook calls.
#[must_use]
pub struct Launch {
    cluster: Connection,
    launched: Launched,
    flags: Vec<String>,
    variables: Vec<(String, String)>,
    wrap: Box<dyn FnOnce(Client) -> Client + Send>,
    inherit_output: bool,
}

impl Launch {
    pub(crate) fn new(cluster: Connection, launched: Launched) -> Self {
        Self {
            cluster,
            launched,
            flags: Vec::new(),
            variables: Vec::new(),
            wrap: Box::new(|client| client),
            inherit_output: false,
        }
    }

    /// Adds a flag, such as `--namespace=team-a`.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Sets a variable for a program. An operator in this process reads none.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// Lets a program log to our own standard error, and not to [`Running::log`].
    pub fn inherit_output(mut self) -> Self {
        self.inherit_output = true;
        self
    }

    /// Puts something of yours, such as injected faults, between an operator in this process and the API server.
    pub fn wrap_client(mut self, wrap: impl FnOnce(Client) -> Client + Send + 'static) -> Self {
        self.wrap = Box::new(wrap);
        self
    }

    /// Installs the operator's CRDs, RBAC and webhooks, starts it as its ServiceAccount, and waits until it is ready.
    pub async fn start(self) -> Result<Running> {
        let Self { cluster, launched, .. } = self;
        let description = match &launched {
            Launched::InProcess(operator) => kubewright::internal::describe(operator)?,
            Launched::Program(program) => describe(program)?,
        };
        let is_secure_flag = |flag: &String| flag == "--metrics-secure" || flag == "--metrics-secure=true";
        let is_secure_variable =
            |(name, value): &(String, String)| name == "OPERATOR_METRICS_SECURE" && value == "true";
        let ports = Ports {
            has_secure_metrics: self.flags.iter().any(is_secure_flag) || self.variables.iter().any(is_secure_variable),
            health: Port::reserve()?,
            metrics: Port::reserve()?,
            webhook: Port::reserve()?,
        };
        let namespace = description.names().namespace();
        let url = format!("https://{}", ports.webhook.address());
        let install = Install {
            webhook_url: Some(&url),
            ..Install::new(&description, &namespace)
        };
        let kubeconfig = cluster
            .plane()?
            .directory
            .join(format!("operator-{:016x}", fastrand::u64(..)));
        if self.flags.iter().any(|flag| flag.starts_with("--namespace-selector")) {
            for object in install.namespace_selector_rbac() {
                objects::apply(&cluster.client(), &object, "").await?;
            }
        }
        let (client, usage) = install::with_service_account(&cluster, install, &kubeconfig).await?;

        let mut flags = vec![
            format!("--health-probe-bind-address={}", ports.health.address()),
            format!("--metrics-bind-address={}", ports.metrics.address()),
        ];
        flags.extend(
            description
                .serves_webhooks()
                .then(|| format!("--webhook-bind-address={}", ports.webhook.address())),
        );
        flags.extend(self.flags);
        let execution = match launched {
            Launched::InProcess(mut operator) => {
                logging::to_test_output();
                let _timers = cluster.clock.attach(kubewright::internal::runtime(&mut operator));
                site_servers::allow(&mut operator);
                let (stop, stopped) = oneshot::channel();
                let task = tokio::spawn(operator.run((self.wrap)(client), flags, async { drop(stopped.await) }));
                Execution::Task {
                    task,
                    stop: Some(stop),
                    _timers,
                }
            }
            Launched::Program(program) => {
                let log = File::create(kubeconfig.with_extension("log"))?;
                let output = log.try_clone()?;
                Execution::Process(Supervised::spawn(program, |command| {
                    let command = command.args(flags).env("KUBECONFIG", &kubeconfig).envs(self.variables);
                    if self.inherit_output {
                        command
                    } else {
                        command.stdout(output).stderr(log)
                    }
                })?)
            }
        };
        Running::new(execution, ports, kubeconfig, usage, cluster).ready().await
    }
}

fn describe(program: &Path) -> Result<Description> {
    let output = Command::new(program)
        .arg("describe")
        .output()
        .with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout)
        .with_context(|| format!("{} is not a Kubewright operator", program.display()))
}
