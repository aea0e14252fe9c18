use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use kube::core::ApiResource;
use kubewright::{Kind, Operator, Runtime};
use kubewright_install::Install;
use serde_json::json;
use tokio::sync::OnceCell;

use crate::connection::{Connection, PlaneConnection, operators_client};
use crate::launch::Launched;
use crate::{Clock, Containers, Launch, Result, Running, Sandbox, logging, progress};
use kubewright_plane::control_plane::ControlPlane;
use kubewright_plane::install;
use kubewright_plane::stand_ins::controllers;

/// A cluster to test on, with an administrator's client.
///
/// A local one has no kubelet, so no container runs. Its processes and files go when the last clone is dropped, and also
/// if the test process is killed.
#[derive(Clone)]
pub struct Cluster {
    pub(crate) connection: Connection,
}

impl Cluster {
    /// Starts a control plane for this test alone. The first call on a machine downloads it.
    pub async fn start() -> Result<Self> {
        Self::local(Arc::new(ControlPlane::start().await?)).await
    }

    /// The one control plane that all callers in this process share, which saves starting one for each test.
    ///
    /// Operators that share it see each other's objects and webhooks. Give each test's operator its own name, and limit
    /// it with `--namespace` to that test's sandbox.
    pub async fn shared() -> Result<Self> {
        static SHARED: OnceCell<Arc<ControlPlane>> = OnceCell::const_new();
        Self::local(
            SHARED
                .get_or_try_init(async || ControlPlane::start().await.map(Arc::new))
                .await?
                .clone(),
        )
        .await
    }

    /// The kind cluster of `cargo xtask e2e`, in which the operator is already deployed.
    pub async fn e2e() -> Result<Self> {
        let kubeconfig =
            std::env::var_os("KUBEWRIGHT_E2E_KUBECONFIG").context("run this test with `cargo xtask e2e`")?;
        Ok(Self {
            connection: PlaneConnection::open(kubeconfig.into(), None).await?.into(),
        })
    }

    async fn local(plane: Arc<ControlPlane>) -> Result<Self> {
        Ok(Self {
            connection: PlaneConnection::local(plane).await?.into(),
        })
    }

    /// An administrator's client.
    pub fn client(&self) -> Client {
        self.connection.client()
    }

    /// An administrator's kubeconfig, for kubectl.
    pub fn kubeconfig(&self) -> &Path {
        &self.connection.kubeconfig
    }

    /// Creates a namespace with a name of its own.
    pub async fn sandbox(&self) -> Result<Sandbox> {
        Sandbox::create(self.connection.clone()).await
    }

    /// Stands in for the scheduler and the kubelet, so that rollouts and Jobs finish. Pods are only marked as running and
    /// ready, or as succeeded if they are not meant to restart: no container runs. Without a controller manager there are no
    /// pods, and the workloads themselves are marked as rolled out.
    pub async fn simulate_pods(&self) -> Result<()> {
        self.connection.simulate_pods().await
    }

    /// True if this machine has no controller manager, as an Intel Mac has none. It then says that `what` is skipped, in a
    /// way that shows even if the test passes. Sweeps, explorations and garbage collection need one.
    pub fn skips_without_controllers(&self, what: &str) -> bool {
        let skips = self
            .connection
            .plane()
            .is_ok_and(|plane| !plane.has_controller_manager());
        if skips {
            progress::show(format_args!("skipping {what}, as there is no kube-controller-manager"));
        }
        skips
    }

    /// Stands in for a storage driver, with a default StorageClass. Each claim is bound, and grows when it asks to.
    pub async fn simulate_volumes(&self) -> Result<()> {
        self.connection.simulate_volumes().await
    }

    /// Stands in for the controller of another project's kind, or of Ingresses or autoscalers. Each object reports success in
    /// the form that its CRD has for that, unless your test has written its status.
    pub async fn simulate_controller<K: Kind>(&self) -> Result<()> {
        self.simulate_controller_dynamic(&ApiResource::erase::<K>(&())).await
    }

    /// Like [`simulate_controller`](Self::simulate_controller), for a kind that has no Rust type.
    pub async fn simulate_controller_dynamic(&self, kind: &ApiResource) -> Result<()> {
        controllers::start(self.client(), &self.connection.plane()?.stand_ins, kind.clone()).await
    }

    /// Has `containers` answer `exec` and `logs` for the pods of [`simulate_pods`](Self::simulate_pods). The requests go
    /// through the API server, so they need their RBAC. It restarts the API server, so call it before running an operator.
    pub async fn simulate_containers(&self, containers: Containers) -> Result<()> {
        self.connection.simulate_containers(containers).await
    }

    /// The clock of the operators that this `Cluster` and its clones run in this process.
    pub fn clock(&self) -> &Clock {
        &self.connection.clock
    }

    /// Installs `operator`'s CRDs, RBAC and webhooks, and runs it in this process until the result is dropped.
    pub async fn run(&self, operator: Operator) -> Result<Running> {
        self.launch(operator).start().await
    }

    /// Like [`run`](Self::run), with options.
    pub fn launch(&self, operator: Operator) -> Launch {
        Launch::new(self.connection.clone(), Launched::InProcess(Box::new(operator)))
    }

    /// Like [`launch`](Self::launch), for an operator's executable, which gets a process of its own.
    pub fn launch_program(&self, program: impl Into<PathBuf>) -> Launch {
        Launch::new(self.connection.clone(), Launched::Program(program.into()))
    }

    /// For a [`Runtime`] that a program embeds: installs its RBAC, and returns a client for the ServiceAccount `name` in
    /// the namespace `<name>-system`.
    pub async fn client_for(&self, name: &str, runtime: &Runtime) -> Result<Client> {
        logging::to_test_output();
        let mut description = kubewright::internal::describe(&Operator::new(name, "example.com"))?;
        description.rules = runtime.grants().iter().cloned().map(Into::into).collect();
        let namespace = description.names().namespace();
        let kubeconfig = self.connection.plane()?.directory.join(format!("runtime-{name}"));
        install::with_service_account(&self.connection, Install::new(&description, &namespace), &kubeconfig).await?;
        operators_client(name, &kubeconfig).await
    }

    /// Makes this a cluster that `operator` can use as its site `site`: installs what `deploy/remote` has, and returns a
    /// kubeconfig to put into a Secret. Each call gives a new token. The operator's own cluster will do too.
    ///
    /// An operator in this process may dial it with no `--remote-server`.
    pub async fn remote_kubeconfig(&self, operator: &Operator, site: &str) -> Result<String> {
        crate::site_servers::add(self.connection.plane()?.address());
        install::as_a_site(&self.connection, &kubewright::internal::describe(operator)?, site).await
    }

    /// Freezes the API server, or thaws it. While it is frozen, connections are accepted and nothing comes back.
    pub fn set_frozen(&self, frozen: bool) -> Result<()> {
        self.connection.plane()?.set_frozen(frozen)
    }

    /// Kills the API server, and starts it again after `outage`. Returns once it is ready.
    pub async fn restart_api_server(&self, outage: std::time::Duration) -> Result<()> {
        self.connection.plane()?.restart_api_server(outage).await
    }

    /// Installs CRDs that the operator uses but does not ship, and waits until they are served.
    pub async fn install_crds(&self, crds: impl IntoIterator<Item = CustomResourceDefinition>) -> Result<()> {
        install::crds(&self.connection, crds.into_iter().map(|crd| json!(crd)).collect()).await
    }
}
