use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use kube::Client;

use crate::clock::Clock;
use crate::control_plane::ControlPlane;
use crate::credentials;

/// An administrator's access to a cluster. A local control plane runs for as long as any clone of this lives.
#[derive(Clone)]
pub(crate) struct Connection {
    client: Client,
    pub(crate) kubeconfig: PathBuf,
    plane: Option<Arc<ControlPlane>>,
    pub(crate) clock: Clock,
}

impl Connection {
    pub(crate) async fn open(kubeconfig: PathBuf, plane: Option<Arc<ControlPlane>>) -> Result<Self> {
        Ok(Self {
            client: credentials::client(&kubeconfig).await?,
            kubeconfig,
            plane,
            clock: Clock::default(),
        })
    }

    pub(crate) fn client(&self) -> Client {
        self.client.clone()
    }

    pub(crate) fn plane(&self) -> Result<&Arc<ControlPlane>> {
        self.plane
            .as_ref()
            .context("this needs a local control plane, and `Cluster::e2e` is a real cluster")
    }
}
