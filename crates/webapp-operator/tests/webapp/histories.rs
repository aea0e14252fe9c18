use kubewright_test::{Cluster, Explore, Result};

fn explorer(cluster: &Cluster) -> Explore {
    Explore::new(cluster, webapp_operator::operator).sample(include_str!("../../../../deploy/samples/webapp.yaml"))
}

#[tokio::test]
async fn explore_webapps() -> Result<()> {
    explorer(&Cluster::start().await?).seeds(0..36).run().await
}
