mod fake;
mod faults;
mod scenarios;

use kubewright_test::{Cluster, Result};

use self::fake::Fake;

const SAMPLE: &str = include_str!("../sample.yaml");

async fn simulated_cluster() -> Result<(Cluster, Fake)> {
    let (cluster, fake) = (Cluster::start().await?, Fake::default());
    cluster.simulate_containers(fake.containers()).await?;
    cluster.simulate_pods().await?;
    cluster.simulate_volumes().await?;
    Ok((cluster, fake))
}

fn sample_with_backups() -> String {
    format!("{SAMPLE}  backup: {{claim: backups, schedule: {{cron: '0 * * * *', keep: 2}}}}\n")
}
