use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use kube::{Api, Client};
use kubewright::Operator;
use kubewright_install::Install;
use kubewright_internal::description::Description;
use kubewright_tools::Supervised;
use tokio::sync::oneshot;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::ports::Port;
use crate::running::{Body, Ports};
use crate::usage::Usage;
use crate::{Cluster, Result, Running, credentials, objects};

const TOKEN_SECONDS: i64 = 30 * 24 * 3600;

pub(crate) enum Subject {
    InProcess(Box<Operator>),
    Program(PathBuf),
}

/// How to run an operator. Each replica of one operator is a launch of its own, and the last one gets the webhook calls.
#[must_use]
pub struct Launch {
    cluster: Cluster,
    subject: Subject,
    flags: Vec<String>,
    variables: Vec<(String, String)>,
    wrap: Box<dyn FnOnce(Client) -> Client + Send>,
    inherit_output: bool,
}

impl Launch {
    pub(crate) fn new(cluster: Cluster, subject: Subject) -> Self {
        Self {
            cluster,
            subject,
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
        let Self { cluster, subject, .. } = self;
        let description = match &subject {
            Subject::InProcess(operator) => operator.describe()?,
            Subject::Program(program) => describe(program)?,
        };
        let ports = Ports { health: Port::reserve()?, metrics: Port::reserve()?, webhook: Port::reserve()? };
        let (namespace, url) = (description.names().namespace(), format!("https://{}", ports.webhook.address()));
        let install = Install { webhook_url: Some(&url), ..Install::new(&description, &namespace) };
        let kubeconfig = cluster.plane()?.directory.join(format!("operator-{:016x}", fastrand::u64(..)));
        if self.flags.iter().any(|flag| flag.starts_with("--namespace-selector")) {
            for object in install.namespace_selector_rbac() {
                objects::apply(&cluster.client(), &object, "").await?;
            }
        }
        let (client, usage) = install_and_sign_in(&cluster, install, &kubeconfig).await?;

        let mut flags = vec![
            format!("--health-probe-bind-address={}", ports.health.address()),
            format!("--metrics-bind-address={}", ports.metrics.address()),
        ];
        flags.extend(
            description.serves_webhooks().then(|| format!("--webhook-bind-address={}", ports.webhook.address())),
        );
        flags.extend(self.flags);
        let body = match subject {
            Subject::InProcess(operator) => {
                log_to_test_output();
                let (stop, stopped) = oneshot::channel();
                let task = tokio::spawn(operator.run((self.wrap)(client), flags, async { drop(stopped.await) }));
                Body::Task { task, stop: Some(stop) }
            }
            Subject::Program(program) => {
                let log = File::create(kubeconfig.with_extension("log"))?;
                let output = log.try_clone()?;
                Body::Process(Supervised::spawn(program, |command| {
                    // kube would send even loopback requests through a proxy.
                    let command = command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
                    let command = command.args(flags).env("KUBECONFIG", &kubeconfig).envs(self.variables);
                    if self.inherit_output { command } else { command.stdout(output).stderr(log) }
                })?)
            }
        };
        Running::new(body, ports, kubeconfig, usage, cluster).ready().await
    }
}

fn describe(program: &Path) -> Result<Description> {
    let output =
        Command::new(program).arg("describe").output().with_context(|| format!("cannot run {}", program.display()))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout)
        .with_context(|| format!("{} is not a Kubewright operator", program.display()))
}

/// Returns the ServiceAccount's client, and the record of its requests.
pub(crate) async fn install_and_sign_in(
    cluster: &Cluster,
    install: Install<'_>,
    kubeconfig: &Path,
) -> Result<(Client, Usage)> {
    cluster.apply_crds([imported_crds()?, install.crds()].concat()).await?;
    for object in
        [vec![install.namespace_object()], install.rbac(), install.user_roles(), install.webhook_configurations()]
            .concat()
    {
        let applied = objects::apply(&cluster.client(), &object, install.namespace).await;
        applied.with_context(|| format!("cannot install the {} {}", object["kind"], object["metadata"]["name"]))?;
    }
    let accounts = Api::<ServiceAccount>::namespaced(cluster.client(), install.namespace);
    let spec = TokenRequestSpec { expiration_seconds: Some(TOKEN_SECONDS), ..TokenRequestSpec::default() };
    let request = TokenRequest { spec, ..TokenRequest::default() };
    let issued = accounts.create_token_request(&install.description.name, &PostParams::default(), &request).await?;
    let token = issued.status.context("the API server issued no token")?.token;
    credentials::write_kubeconfig(kubeconfig, &cluster.plane()?.address(), &token, install.namespace)?;
    let client = credentials::client(kubeconfig).await?;
    let review = Api::all(client.clone()).create(&PostParams::default(), &SelfSubjectReview::default()).await?;
    let credential = review
        .status
        .and_then(|status| status.user_info?.extra?.remove("authentication.kubernetes.io/credential-id")?.pop());
    let credential = credential.context("the API server does not name tokens; use Kubernetes 1.30 or later")?;
    Ok((
        client,
        Usage { operator: install.description.name.clone(), plane: cluster.plane()?.directory.clone(), credential },
    ))
}

/// What `cargo xtask crd import` has saved in the workspace that the test runs in.
fn imported_crds() -> Result<Vec<serde_json::Value>> {
    let here = std::env::current_dir()?;
    let root = here.ancestors().find(|directory| directory.join("Cargo.lock").exists()).unwrap_or(&here);
    let files = std::fs::read_dir(root.join(kubewright_install::IMPORTED_CRDS)).into_iter().flatten().flatten();
    let paths =
        files.map(|file| file.path()).filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths
        .map(|path| {
            serde_json::from_slice(&std::fs::read(&path)?).with_context(|| format!("cannot read {}", path.display()))
        })
        .collect()
}

/// The test harness shows this when a test fails. `RUST_LOG` sets the level.
pub(crate) fn log_to_test_output() {
    let filter = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse().ok());
    let filter = filter.unwrap_or_else(|| Targets::new().with_default(LevelFilter::INFO));
    let filter = filter.with_targets([("kube_client", LevelFilter::OFF), ("kube_runtime", LevelFilter::OFF)]);
    let layer = tracing_subscriber::fmt::layer().with_test_writer().with_target(false).with_ansi(false);
    let _ = tracing_subscriber::registry().with(layer).with(filter).try_init();
}
