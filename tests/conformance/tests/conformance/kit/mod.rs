//! The kit for stateful workloads.

mod jobs;
mod lending;
mod obvious;
mod overrides;
mod references;
mod replacing;
mod rights;
mod workloads;

use kube::CustomResourceExt;
use kubewright_test::{Cluster, Result};

use crate::bench::{Bench, Widget};

/// A bench on a control plane of its own, whose pods and volumes are simulated.
pub(crate) async fn simulated_bench() -> Result<Bench> {
    let cluster = Cluster::start().await?;
    cluster.install_crds([Widget::crd()]).await?;
    cluster.simulate_pods().await?;
    cluster.simulate_volumes().await?;
    Bench::on(cluster).await
}
