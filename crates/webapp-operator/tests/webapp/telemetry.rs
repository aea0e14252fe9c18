use kubewright_test::Result;
use serde_json::json;

use crate::{Turn, get};

#[tokio::test]
async fn every_alert_and_panel_names_a_metric_that_is_exported() -> Result<()> {
    let turn = Turn::take().await?;
    let operator = turn.launch().flag("--leader-elect").start().await?;
    turn.reconcile("a", json!({"image": "web:1"})).await?;
    let exported = get(operator.metrics_url() + "/metrics").await?;
    let monitoring = include_str!("../../../../deploy/components/monitoring/resources.yaml");
    // Prometheus makes the first two, and only a replica that shares the work has the last.
    let elsewhere = ["kubewright:shard:installed", "up", "kubewright_slots"];
    let queried: Vec<&str> = monitoring
        .split("{job=")
        .filter_map(|text| text.rsplit([' ', '(', '"']).next())
        .filter(|name| !elsewhere.contains(name))
        .collect();
    assert!(queried.len() > 20);
    let controller_runtimes = [
        "workqueue_adds_total",
        "workqueue_retries_total",
        "workqueue_queue_duration_seconds_bucket",
        "process_open_fds",
    ];
    for name in queried[..queried.len() - 1].iter().chain(&controller_runtimes) {
        assert!(
            exported.lines().any(|line| line.split(['{', ' ']).next() == Some(name)),
            "{name} is not exported"
        );
    }
    Ok(())
}

#[cfg(all(feature = "otlp", feature = "sentry"))]
mod exported {
    use std::sync::{Arc, Mutex};

    use anyhow::Context;
    use k8s_openapi::api::core::v1::Service;
    use kubewright_test::eventually;
    use serde_json::Value;

    use super::*;

    /// Returns its address, and the bodies that it is sent.
    async fn receiver() -> Result<(String, Arc<Mutex<Vec<String>>>)> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let bodies = Arc::<Mutex<Vec<_>>>::default();
        let address = listener.local_addr()?.to_string();
        let kept = bodies.clone();
        let keep =
            async move |body: axum::body::Bytes| kept.lock().unwrap().push(String::from_utf8_lossy(&body).into_owned());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(keep)).into_future());
        Ok((address, bodies))
    }

    #[tokio::test]
    async fn a_pass_is_a_span_with_its_cause_and_its_requests() -> Result<()> {
        let (turn, (address, bodies)) = (Turn::take().await?, receiver().await?);
        let launch = turn
            .launch()
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}"))
            .env("NO_PROXY", "127.0.0.1");
        let mut operator = launch.env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json").start().await?;
        turn.reconcile("a", json!({"image": "web:1"})).await?;
        operator.stop().await?;
        let batches: Vec<Value> = bodies
            .lock()
            .unwrap()
            .iter()
            .map(|body| serde_json::from_str(body).unwrap())
            .collect();
        assert!(
            batches[0]["resourceSpans"][0]["resource"]
                .to_string()
                .contains("webapp-operator")
        );
        let spans: Vec<&Value> = batches
            .iter()
            .flat_map(|b| b["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap())
            .collect();
        // A watch that ends can cut a pass short, and the next one makes the rest of its requests.
        let passes = Vec::from_iter(spans.iter().filter(|span| span["name"] == "pass"));
        for pass in &passes {
            let attributes = pass["attributes"].as_array().unwrap();
            assert!(attributes.iter().any(|attribute| attribute["key"] == "cause"), "{pass}");
        }
        let is_of_a_pass = |span: &&&Value| passes.iter().any(|pass| span["parentSpanId"] == pass["spanId"]);
        let requests = spans.iter().filter(is_of_a_pass);
        assert!(requests.clone().any(|span| span.to_string().contains("/deployments/a")) && requests.count() >= 3);
        assert!(
            spans
                .iter()
                .all(|span| span["name"] != "request" || span["parentSpanId"] != ""),
            "watches are not traces"
        );
        Ok(())
    }

    #[tokio::test]
    async fn a_failed_pass_is_reported() -> Result<()> {
        let (turn, (address, bodies)) = (Turn::take().await?, receiver().await?);
        let _operator = turn
            .launch()
            .env("SENTRY_DSN", format!("http://key@{address}/1"))
            .env("NO_PROXY", "127.0.0.1")
            .start()
            .await?;
        turn.sandbox
            .apply(&serde_json::from_value::<Service>(
                json!({"metadata": {"name": "a"}, "spec": {"ports": [{"port": 1}]}}),
            )?)
            .await?;
        turn.reconcile("a", json!({"image": "web:1"})).await?;
        let find = || {
            bodies
                .lock()
                .unwrap()
                .iter()
                .find(|body| body.contains("already exists"))
                .cloned()
        };
        let report = eventually(async || find().context("nothing was reported")).await?;
        assert!(
            report.contains("pass failed") && report.contains("controller"),
            "{report}"
        );
        Ok(())
    }

    /// The collector accepts connections and never answers, so a pass that waited for it would never end.
    #[tokio::test]
    async fn a_dead_collector_holds_up_neither_passes_nor_the_exit() -> Result<()> {
        let turn = Turn::take().await?;
        let dead = std::net::TcpListener::bind("127.0.0.1:0")?;
        let launch = turn
            .launch()
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", dead.local_addr()?));
        let launch = launch
            .env("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
            .env("OTEL_BSP_SCHEDULE_DELAY", "1")
            .env("OTEL_BSP_MAX_QUEUE_SIZE", "4");
        let mut operator = launch
            .env("SENTRY_DSN", format!("http://key@{}/1", dead.local_addr()?))
            .env("NO_PROXY", "127.0.0.1")
            .start()
            .await?;
        for n in 0..10 {
            turn.reconcile(&format!("{n}.fails"), json!({"image": "web:1"})).await?;
        }
        operator.stop().await
    }
}
