//! The reference operator's mutating webhook, called over HTTPS as the API server calls it.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use kubewright_test::Cluster;
use serde_json::json;

const PERIOD: Duration = Duration::from_secs(5);

pub(super) async fn run(program: &Path) -> Result<()> {
    let cluster = Cluster::start().await?;
    let mut operator = cluster.launch_program(program).start().await?;
    // The certificate names the Service, and this is the port that the operator was just given.
    let client = kubewright_tools::http_client()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()?;
    let url = operator.webhook_url() + "/mutate-demo-example-com-v1-webapp";
    let spec = json!({"image": "web:1", "replicas": 2, "port": 8080, "config": {"GREETING": "hello, world"}});
    let object =
        json!({"apiVersion": "demo.example.com/v1", "kind": "WebApp", "metadata": {"name": "a"}, "spec": spec});
    let kind = json!({"group": "demo.example.com", "version": "v1", "kind": "WebApp"});
    let request = json!({"uid": "1", "kind": kind, "operation": "CREATE", "object": object});
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string();
    let caller = async || {
        let mut times = Vec::new();
        let end = Instant::now() + PERIOD;
        while Instant::now() < end {
            let started = Instant::now();
            let call = client.post(&url).header("content-type", "application/json");
            let answer = call.body(review.clone()).send().await?.text().await?;
            times.push(started.elapsed());
            ensure!(answer.contains("JSONPatch"), "the webhook answers {answer}");
        }
        Ok(times)
    };
    println!("| Callers | Reviews a second | p50 | p99 |\n|--:|--:|--:|--:|");
    for callers in [1, 16] {
        let mut times: Vec<Duration> = try_join_all((0..callers).map(|_| caller())).await?.concat();
        times.sort();
        let (rate, [p50, p99]) = (
            times.len() as u64 / PERIOD.as_secs(),
            [50, 99].map(|it| times[times.len() * it / 100]),
        );
        println!("| {callers} | {rate} | {p50:.2?} | {p99:.2?} |");
    }
    operator.stop().await
}
