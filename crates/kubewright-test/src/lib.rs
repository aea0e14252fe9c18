//! Tests an operator against a real etcd, kube-apiserver and kube-controller-manager on loopback.
//!
//! The operator runs as its generated ServiceAccount, with its webhooks called by the API server, so every test also
//! proves its RBAC. Nothing here reads your own kubeconfig.
//!
//! ```no_run
//! # fn operator() -> kubewright::Operator { unimplemented!() }
//! # use k8s_openapi::api::apps::v1::Deployment as WebApp;
//! # async fn test() -> kubewright_test::Result<()> {
//! let cluster = kubewright_test::Cluster::start().await?;
//! cluster.simulate_pods().await?;
//! let _operator = cluster.run(operator()).await?;
//! let sandbox = cluster.sandbox().await?;
//! sandbox.apply_yaml("{apiVersion: demo.example.com/v1, kind: WebApp, metadata: {name: a}, spec: {image: 'web:1'}}").await?;
//! sandbox.wait_ready::<WebApp>("a").await?;
//! # Ok(())
//! # }
//! ```

mod clock;
mod cluster;
mod connection;
mod explore;
mod harness;
mod installed;
mod launch;
mod logging;
mod options;
mod progress;
mod provider_check;
mod proxy;
mod round_trip;
mod sandbox;
mod site_servers;
mod storable;
mod sweep;

pub use anyhow::{Error, Result};
pub use clock::Clock;
pub use cluster::Cluster;
pub use explore::{Explore, Snapshot};
pub use harness::{Harness, PassResult};
#[doc(inline)]
pub use kubewright_plane::stand_ins::containers::{ContainerCall, Containers};
#[doc(inline)]
pub use kubewright_plane::{Request, Running, eventually};
pub use launch::Launch;
pub use provider_check::ProviderCheck;
pub use round_trip::assert_round_trip;
pub use sandbox::Sandbox;
pub use sweep::Sweep;
