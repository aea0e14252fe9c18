use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client};
use kubewright::{Operator, Runtime};
use kubewright_install::Install;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::control_plane::ControlPlane;
use crate::launch::{self, Subject};
use crate::{Launch, Result, Running, Sandbox, credentials, eventually, objects, pods};

/// A cluster to test on, with an administrator's client.
///
/// A local one has no kubelet, so no container runs. Its processes and files go when the last clone is dropped, and also
/// if the test process is killed.
#[derive(Clone)]
pub struct Cluster {
    client: Client,
    kubeconfig: PathBuf,
    plane: Option<Arc<ControlPlane>>,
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
        Self::local(SHARED.get_or_try_init(async || ControlPlane::start().await.map(Arc::new)).await?.clone()).await
    }

    /// The kind cluster of `cargo xtask e2e`, in which the operator is already deployed.
    pub async fn e2e() -> Result<Self> {
        let kubeconfig =
            std::env::var_os("KUBEWRIGHT_E2E_KUBECONFIG").context("run this test with `cargo xtask e2e`")?;
        Ok(Self { client: credentials::client(kubeconfig.as_ref()).await?, kubeconfig: kubeconfig.into(), plane: None })
    }

    async fn local(plane: Arc<ControlPlane>) -> Result<Self> {
        let kubeconfig = plane.directory.join("kubeconfig");
        Ok(Self { client: credentials::client(&kubeconfig).await?, kubeconfig, plane: Some(plane) })
    }

    /// An administrator's client.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// An administrator's kubeconfig, for kubectl.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Creates a namespace with a name of its own.
    pub async fn sandbox(&self) -> Result<Sandbox> {
        Sandbox::create(self.clone()).await
    }

    /// Stands in for the scheduler and the kubelet, so that rollouts and Jobs finish. Pods are only marked as running and
    /// ready, or as succeeded if they are not meant to restart: no container runs.
    pub async fn simulate_pods(&self) -> Result<()> {
        eprintln!("Pods are simulated: they are marked ready, but no container runs.");
        pods::start(self.client(), Arc::downgrade(self.plane()?)).await
    }

    /// Installs `operator`'s CRDs, RBAC and webhooks, and runs it in this process until the result is dropped.
    pub async fn run(&self, operator: Operator) -> Result<Running> {
        self.launch(operator).start().await
    }

    /// Like [`run`](Self::run), with options.
    pub fn launch(&self, operator: Operator) -> Launch {
        Launch::new(self.clone(), Subject::InProcess(Box::new(operator)))
    }

    /// Like [`launch`](Self::launch), for an operator's executable, which gets a process of its own.
    pub fn launch_program(&self, program: impl Into<PathBuf>) -> Launch {
        Launch::new(self.clone(), Subject::Program(program.into()))
    }

    /// For a [`Runtime`] that a program embeds: installs its RBAC, and returns a client for the ServiceAccount `name` in
    /// the namespace `<name>-system`.
    pub async fn client_for(&self, name: &str, runtime: &Runtime) -> Result<Client> {
        launch::log_to_test_output();
        let mut description = Operator::new(name, "example.com").describe()?;
        description.rules = runtime.grants().iter().cloned().map(Into::into).collect();
        let (namespace, kubeconfig) =
            (description.names().namespace(), self.plane()?.directory.join(format!("runtime-{name}")));
        Ok(launch::install_and_sign_in(self, Install::new(&description, &namespace), &kubeconfig).await?.0)
    }

    /// Kills the API server, and starts it again after `outage`. Returns once it is ready.
    pub async fn restart_api_server(&self, outage: std::time::Duration) -> Result<()> {
        self.plane()?.restart_api_server(outage).await
    }

    /// Installs CRDs that the operator uses but does not ship, and waits until they are served.
    pub async fn install_crds(&self, crds: impl IntoIterator<Item = CustomResourceDefinition>) -> Result<()> {
        self.apply_crds(crds.into_iter().map(|crd| json!(crd)).collect()).await
    }

    pub(crate) async fn apply_crds(&self, crds: Vec<Value>) -> Result<()> {
        let (api, mut added) = (Api::<CustomResourceDefinition>::all(self.client()), false);
        for crd in &crds {
            let name = crd["metadata"]["name"].as_str().unwrap_or_default();
            added |= api.get_metadata_opt(name).await?.is_none();
            objects::apply(&self.client, crd, "").await.with_context(|| format!("cannot install the CRD {name}"))?;
            let (group, plural) = (&crd["spec"]["group"], &crd["spec"]["names"]["plural"]);
            eventually(async || {
                let groups = self.client.list_api_groups_aggregated().await?.items;
                let versions = groups
                    .iter()
                    .filter(|g| json!(g.metadata.as_ref().map(|m| &m.name)) == *group)
                    .flat_map(|g| &g.versions);
                let mut resources = versions.flat_map(|version| &version.resources);
                ensure!(resources.any(|resource| json!(resource.resource) == *plural), "the CRD {name} is not served");
                Ok(())
            })
            .await?;
        }
        self.plane.iter().filter(|_| added).try_for_each(|plane| plane.restart_controller_manager())
    }

    /// For putting objects back with their uids, as a restored backup does. Not public API.
    #[doc(hidden)]
    pub fn etcd_address(&self) -> Result<String> {
        Ok(self.plane()?.etcd_address())
    }

    pub(crate) fn plane(&self) -> Result<&Arc<ControlPlane>> {
        self.plane.as_ref().context("this needs a local control plane, and `Cluster::e2e` is a real cluster")
    }
}
