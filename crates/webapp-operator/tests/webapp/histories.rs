use kubewright_test::{Cluster, Explore, Result};

fn explorer(cluster: &Cluster) -> Explore {
    Explore::new(cluster, webapp_operator::operator).sample(include_str!("../../../../deploy/samples/webapp.yaml"))
}

#[tokio::test]
async fn explore_webapps() -> Result<()> {
    explorer(&Cluster::start().await?).seeds(0..36).run().await
}

#[tokio::test]
async fn a_key_goes_after_an_edited_outline_and_a_restore() -> Result<()> {
    let steps = r#"
        {"do":"change","field":["metadata","annotations","demo.example.com/declared"],"object":"ConfigMap hello","to":"{}"}
        {"do":"restore","rush":true}
        {"do":"edit","object":"WebApp hello","patch":{"spec":{"config":null}}}
        {"do":"edit","object":"WebApp hello","patch":{"spec":{"config":{"key0":""}}}}
    "#;
    explorer(&Cluster::start().await?).replay(steps).await
}

#[tokio::test]
async fn a_field_goes_when_the_child_is_replaced_during_the_edit() -> Result<()> {
    let steps = r#"
        {"do":"restore"}
        {"do":"edit","object":"WebApp hello","patch":{"spec":{"config":null}},"rush":true}
        {"do":"replace","force":true,"object":"Deployment hello"}
    "#;
    explorer(&Cluster::start().await?).replay(steps).await
}
