//! An operator that is started, crashed and started again, many times on one cluster.

use std::sync::Arc;

use anyhow::{anyhow, ensure};
use kube::Client;
use kubewright::OperatorError;
use kubewright_install::Install;
use kubewright_internal::description::Description;
use kubewright_runtime::internal::{Probe, set_progress_delay, wrap_effects, wrap_remote_clients};
use serde_json::json;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::options::Options;
use crate::proxy::{Crash, Proxy};
use crate::{Clock, Result, Running};
use kubewright_plane::usage::Usage;
use kubewright_plane::{install, objects};

const NEVER_FREE: &str = "never-free";

/// The flags of a replica that never gets the Lease.
pub(crate) fn standby_flags() -> Vec<String> {
    vec![
        "--leader-elect".to_owned(),
        format!("--leader-election-id={NEVER_FREE}"),
    ]
}

/// Which of two releases runs. Where only one is given, both are that one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Build {
    Earlier,
    Current,
}

/// The operator's CRDs, RBAC and webhooks are in the cluster.
pub(crate) struct InstalledOperator<'a> {
    options: &'a Options,
    pub(crate) description: Description,
    /// That of the earlier release, if there is one.
    pub(crate) earlier: Option<Description>,
    /// The operator's ServiceAccount.
    account: Client,
    _webhooks: Option<Running>,
    _usage: Usage,
}

impl<'a> InstalledOperator<'a> {
    pub(crate) async fn install(options: &'a Options) -> Result<Self> {
        let description = kubewright::internal::describe(&(options.operator)())?;
        let namespace = description.names().namespace();
        let connection = &options.cluster.connection;
        let name = format!("installed-{:016x}", fastrand::u64(..));
        let kubeconfig = connection.plane()?.directory.join(name);
        let install = Install {
            webhook_url: Some("https://127.0.0.1:1"),
            ..Install::new(&description, &namespace)
        };
        let _usage = install::with_service_account(connection, install, &kubeconfig).await?;
        let account = crate::connection::operators_client(&description.name, &kubeconfig).await?;
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": NEVER_FREE},
            "spec": {"holderIdentity": "the-test", "leaseDurationSeconds": 30 * 86_400},
        });
        objects::apply(&options.cluster.client(), &lease, &namespace).await?;
        let _webhooks = match description.serves_webhooks() {
            true => Some(serve_webhooks(options).await?),
            false => None,
        };
        let earlier = options
            .earlier
            .as_ref()
            .map(|it| kubewright::internal::describe(&it()))
            .transpose()?;
        if let Some(earlier) = &earlier {
            install_beside(options, earlier, &description).await?;
        }
        Ok(Self {
            options,
            description,
            earlier,
            account,
            _webhooks,
            _usage,
        })
    }

    /// The one that a cluster has first comes first.
    pub(crate) fn builds(&self) -> &'static [Build] {
        match self.earlier {
            Some(_) => &[Build::Earlier, Build::Current],
            None => &[Build::Current],
        }
    }

    /// Starts a replica with these flags and the author's. It has no listeners.
    pub(crate) fn start(&self, build: Build, proxy: &Arc<Proxy>, clock: &Clock, mut flags: Vec<String>) -> Replica {
        flags.extend(["--health-probe-bind-address=0", "--metrics-bind-address=0"].map(String::from));
        // A crashed replica leaves its Lease held, and the next must not wait for that to run out.
        flags.push("--allow-other-instances".to_owned());
        flags.extend(self.options.flags.iter().cloned());
        let earlier = self.options.earlier.as_ref().filter(|_| build == Build::Earlier);
        let mut operator = earlier.unwrap_or(&self.options.operator)();
        let probe = clock.attach(kubewright::internal::runtime(&mut operator));
        set_progress_delay(
            kubewright::internal::runtime(&mut operator),
            std::time::Duration::from_millis(50),
        );
        crate::site_servers::allow(&mut operator);
        let crash = Crash::default();
        let client = proxy.client(self.account.clone(), crash.clone());
        wrap_effects(
            kubewright::internal::runtime(&mut operator),
            proxy.around_effects(crash.clone()),
        );
        let proxy = proxy.clone();
        let crashes = crash.clone();
        let through_the_proxy = move |client| proxy.client(client, crashes.clone());
        wrap_remote_clients(kubewright::internal::runtime(&mut operator), through_the_proxy);
        let (stop, stopped) = oneshot::channel();
        Replica {
            task: tokio::spawn(operator.run(client, flags, async { drop(stopped.await) })),
            stop: Some(stop),
            crash,
            probe,
        }
    }
}

/// Both releases run at once, in different namespaces, so the cluster gets the rights of both. Each is still held to its own, by
/// its transport. The CRDs stay the current ones, as they do in a rollback by Helm.
async fn install_beside(options: &Options, earlier: &Description, current: &Description) -> Result<()> {
    ensure!(
        (&earlier.name, &earlier.domain) == (&current.name, &current.domain),
        "the earlier release is {} of {}, so its children are strangers to {} of {}; keep the arguments of `Operator::new`",
        earlier.name,
        earlier.domain,
        current.name,
        current.domain
    );
    let namespace = current.names().namespace();
    let mut crds = Install::new(earlier, &namespace).crds();
    crds.retain(|crd| {
        current
            .crds
            .iter()
            .all(|it| json!(it.metadata.name) != crd["metadata"]["name"])
    });
    install::crds(&options.cluster.connection, crds).await?;
    let mut both = current.clone();
    both.rules.extend(earlier.rules.iter().cloned());
    for object in Install::new(&both, &namespace).rbac() {
        objects::apply(&options.cluster.client(), &object, &namespace).await?;
    }
    Ok(())
}

/// Webhooks must outlive the crashes, so a standby serves them.
async fn serve_webhooks(options: &Options) -> Result<Running> {
    let mut launch = options.cluster.launch((options.operator)());
    for flag in options.flags.iter().chain(&standby_flags()) {
        launch = launch.flag(flag);
    }
    launch.start().await
}

/// Dropping it is a crash.
pub(crate) struct Replica {
    task: JoinHandle<Result<(), OperatorError>>,
    stop: Option<oneshot::Sender<()>>,
    pub(crate) crash: Crash,
    pub(crate) probe: Arc<Probe>,
}

impl Replica {
    /// Asks it to shut down, as SIGTERM does.
    pub(crate) fn terminate(&mut self) {
        self.stop = None;
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.stop.is_none()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.task.is_finished()
    }

    /// Waits for an end that nobody asked for, and describes it.
    pub(crate) async fn unexpected_exit(&mut self) -> anyhow::Error {
        match (&mut self.task).await {
            Ok(Ok(())) => anyhow!("the operator ended by itself"),
            Ok(Err(error)) => anyhow!("the operator ended: {error}"),
            Err(panic) => anyhow!("the operator ended: {panic}"),
        }
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.crash.happen();
        self.task.abort();
    }
}
