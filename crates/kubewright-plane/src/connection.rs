use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use kube::Client;

use crate::control_plane::ControlPlane;
use crate::credentials;
use crate::stand_ins::containers::Containers;
use crate::stand_ins::{kubelet, pods, volumes, workloads};

/// An administrator's access to a cluster. A local control plane runs for as long as any clone of this lives.
#[derive(Clone)]
pub struct Connection {
    client: Client,
    pub kubeconfig: PathBuf,
    plane: Option<Arc<ControlPlane>>,
}

impl Connection {
    pub async fn open(kubeconfig: PathBuf, plane: Option<Arc<ControlPlane>>) -> Result<Self> {
        Ok(Self {
            client: credentials::client(&kubeconfig).await?,
            kubeconfig,
            plane,
        })
    }

    pub async fn local(plane: Arc<ControlPlane>) -> Result<Self> {
        Self::open(plane.directory.join("kubeconfig"), Some(plane)).await
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn plane(&self) -> Result<&Arc<ControlPlane>> {
        self.plane
            .as_ref()
            .context("this needs a local control plane, and `Cluster::e2e` is a real cluster")
    }

    pub async fn simulate_pods(&self) -> Result<()> {
        eprintln!("Pods are simulated: they are marked ready, but no container runs.");
        let plane = self.plane()?;
        if !plane.has_controller_manager() {
            workloads::start(&self.client(), &plane.stand_ins);
        }
        pods::start(self.client(), &plane.stand_ins).await
    }

    pub async fn simulate_volumes(&self) -> Result<()> {
        volumes::start(self.client(), &self.plane()?.stand_ins).await
    }

    /// It restarts the API server, unless that was started with [`kubelet::API_SERVER_FLAG`].
    pub async fn simulate_containers(&self, containers: Containers) -> Result<()> {
        let plane = self.plane()?;
        if plane.add_api_server_flag(kubelet::API_SERVER_FLAG) {
            plane.restart_api_server(std::time::Duration::ZERO).await?;
        }
        kubelet::start(self.client(), &plane.directory, &plane.stand_ins, containers).await
    }
}
