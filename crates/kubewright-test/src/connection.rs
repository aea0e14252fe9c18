use std::ops::Deref;
use std::path::Path;

use anyhow::Result;
use kube::Client;

use crate::clock::Clock;

pub(crate) type PlaneConnection = kubewright_plane::connection::Connection;

/// An administrator's access to a cluster, and the clock of the operators that a test runs on it.
#[derive(Clone)]
pub(crate) struct Connection {
    inner: PlaneConnection,
    pub(crate) clock: Clock,
}

impl From<PlaneConnection> for Connection {
    fn from(inner: PlaneConnection) -> Self {
        Self {
            inner,
            clock: Clock::default(),
        }
    }
}

impl Deref for Connection {
    type Target = PlaneConnection;

    fn deref(&self) -> &PlaneConnection {
        &self.inner
    }
}

/// The client that the operator's own process would have with this kubeconfig.
pub(crate) async fn operators_client(operator: &str, kubeconfig: &Path) -> Result<Client> {
    let client = kubewright::internal::client(operator, kubeconfig).await;
    client.map_err(anyhow::Error::msg)
}
