use std::time::{Duration, Instant};

use anyhow::ensure;
use kubewright_test::{Cluster, Result, Sweep, eventually};
use serde_json::json;
use webapp_api::v1::WebApp;

use crate::{PROGRAM, webapp};

#[tokio::test]
async fn no_fault_changes_how_a_webapp_ends() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.simulate_pods().await?;
    Sweep::new(&cluster, webapp_operator::operator)
        .run(async |sandbox| {
            sandbox
                .apply(&webapp("a", json!({"image": "web:1", "config": {"K": "v"}})))
                .await?;
            sandbox.wait_ready::<WebApp>("a").await?;
            sandbox.patch::<WebApp>("a", json!({"spec": {"config": null}})).await?;
            sandbox.wait_ready::<WebApp>("a").await.map(drop)
        })
        .await
}

/// With `--nocapture` it prints how soon a change is applied after the outage.
#[tokio::test]
async fn an_outage_under_load_is_logged_once_and_starts_no_storm() -> Result<()> {
    let cluster = Cluster::start().await?;
    let sandbox = cluster.sandbox().await?;
    let mut first = cluster
        .launch_program(PROGRAM)
        .flag("--namespace=default")
        .start()
        .await?;
    for n in 0..150 {
        sandbox
            .apply(&webapp(&format!("a{n}"), json!({"image": "web:1", "replicas": 0})))
            .await?;
    }
    first.stop().await?;
    let operator = cluster.launch_program(PROGRAM).start().await?;
    let observed =
        |app: &WebApp| app.status.as_ref().and_then(|it| it.standard.observed_generation()) == app.metadata.generation;
    sandbox.wait_for("a1", observed).await?;

    let gone = Instant::now();
    cluster.restart_api_server(Duration::from_secs(10)).await?;
    let back = Instant::now();
    sandbox
        .patch::<WebApp>("a1", json!({"spec": {"image": "web:2"}}))
        .await?;
    sandbox.wait_for("a1", observed).await?;
    println!(
        "A change was applied {:?} after the API server's return",
        back.elapsed()
    );
    eventually(async || {
        Ok(ensure!(
            operator.metric("kubewright_objects", &["Ready", "True"]).await? == 150.0
        ))
    })
    .await?;

    let unanswered = operator.metric("rest_client_requests_total", &["<error>"]).await?;
    let log = operator.log();
    // The watches and the certificate's keeper try about 18 times a second between them, with their probes. The 150 objects add none.
    assert!(
        unanswered < 30.0 * (back - gone).as_secs_f64(),
        "{unanswered} requests went unanswered"
    );
    // On a busy machine, a server that has just started times out on new Services. That is rightly each object's error.
    let is_of_the_outage =
        |line: &&str| line.contains(" ERROR ") && !line.contains("Timeout: request did not complete");
    assert!(
        log.lines().filter(is_of_the_outage).count() == 1 && log.contains("the API server answers again"),
        "{log}"
    );
    Ok(())
}
