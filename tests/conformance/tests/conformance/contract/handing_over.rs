//! A field can be left to another controller without a dip.

use kubewright_test::Result;
use serde_json::json;

use super::scene::*;
use crate::bench::*;

#[tokio::test]
async fn replicas_and_resources_keep_their_values_until_another_sets_them() -> Result<()> {
    let bench = Bench::new().await?;
    let options = |options: Options| {
        options
            .hand_over("spec.replicas")
            .hand_over("spec.template.spec.containers[main].resources")
    };
    let operator = bench.start_with(options).await?;
    let resources = json!({"requests": {"cpu": "2"}});
    let fixed = with(
        &workload("Deployment", "x", json!({"resources": resources})),
        json!({"spec": {"replicas": 5}}),
    );
    let free = |image: &str| workload("Deployment", "x", json!({"image": image}));
    let assert_has = async |replicas: u32| {
        let spec = bench.live(&fixed).await?["spec"].take();
        let found = json!([spec["replicas"], spec["template"]["spec"]["containers"][0]["resources"]]);
        anyhow::Ok(assert_eq!(found, json!([replicas, resources])))
    };
    bench.declare("a", &[&fixed]).await?;
    for image in ["main:1", "main:2"] {
        bench.declare("a", &[&free(image)]).await?;
        assert_has(5).await?;
    }
    bench.scale(&fixed, 7).await?;
    bench.declare("a", &[&free("main:3")]).await?;
    assert_has(7).await?;
    bench.wait_until_idle(&operator).await?;
    drop(operator);

    let operator = bench.start_with(options).await?;
    bench.wait_until_idle(&operator).await?;
    assert_eq!(writes(&operator, "deployments"), [""; 0]);
    bench.declare("a", &[&fixed]).await?;
    assert_has(5).await
}
