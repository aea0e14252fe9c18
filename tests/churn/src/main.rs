//! `cargo xtask churn`: the reference operator, `cache` and `postgres` under a steady stream of creations, edits, drift and
//! deletions, while their replicas crash and lose the lead.
//!
//! It fails if an operator's memory grows, an object is stuck, or data is lost. No name is used twice, so whatever an
//! operator keeps for a deleted object adds up.

mod caches;
mod databases;
mod objects;
// These two files are formatted with the examples, which have settings of their own.
#[rustfmt::skip]
#[path = "../../../examples/postgres/tests/server.rs"]
mod postgresql;
mod replicas;
#[rustfmt::skip]
#[path = "../../../examples/cache/tests/fake.rs"]
mod valkey;
mod webapps;
mod workload;

use std::time::Duration;

use anyhow::{Context, Result};
use kubewright_test::Cluster;

use self::caches::Caches;
use self::databases::Databases;
use self::postgresql::Postgresql;
use self::valkey::Fake;
use self::webapps::WebApps;

#[tokio::main]
async fn main() -> Result<()> {
    let minutes: u64 = std::env::args().nth(1).context("give the minutes")?.parse()?;
    let duration = Duration::from_secs(60 * minutes);
    let (cluster, valkey) = (Cluster::start().await?, Fake::default());
    cluster.simulate_containers(valkey.containers()).await?;
    cluster.simulate_pods().await?;
    cluster.simulate_volumes().await?;
    let webapps = WebApps::new(&cluster);
    let caches = Caches::new(&cluster, valkey);
    let databases = Databases::new(&cluster, Postgresql::start().await?);
    // One that fails does not stop the others, so that a long run tells of all three.
    let (webapps, caches, databases) = tokio::join!(
        workload::run(&cluster, webapps, duration),
        workload::run(&cluster, caches, duration),
        workload::run(&cluster, databases, duration),
    );
    webapps.and(caches).and(databases)
}
