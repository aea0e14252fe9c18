//! Probes, and who may read the metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;
use kubewright::axum::Router;
use kubewright::axum::routing::get;
use kubewright::prometheus_client::metrics::counter::Counter;
use kubewright_test::{Result, eventually};
use serde_json::{Value, json};

use crate::bench::*;

async fn fetch(url: String, token: &str) -> Result<(u16, String)> {
    let client = kubewright_tools::http_client()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()?;
    let response = client.get(url).bearer_auth(token).send().await?;
    Ok((response.status().as_u16(), response.text().await?))
}

#[tokio::test]
async fn probes_show_every_check_and_only_the_right_ones_gate() -> Result<()> {
    let bench = Bench::new().await?;
    let gate = Gate::new();
    let fine = Arc::new(AtomicBool::new(true));
    bench.faults.stall("widgets");
    bench.faults.stall("leases");
    let held = gate.clone();
    let flag = fine.clone();
    let operator = bench
        .scripted(usual, declare_children)
        .readiness_check("database", move || {
            std::future::ready(flag.load(Ordering::Relaxed).then_some(()).ok_or("it is down"))
        })
        .liveness_check("mine", || async { Ok::<_, String>(()) })
        .task("finite", async { Ok(()) })
        .task("poller", async move {
            Err(held.pass().await).map_err(|()| "it gave up".into())
        });
    let mut operator = bench.launch(operator).flag("--leader-elect").start().await?;
    let url = operator.health_url();
    let probe = async |path: &str| fetch(format!("{url}{path}"), "").await;

    let (code, text) = probe("/readyz?verbose").await?;
    assert!(
        code == 200 && text.contains("[+]database ok") && text.contains("Widget") && text.contains("standing by"),
        "{text}"
    );
    assert_eq!(
        [
            probe("/readyz/leader").await?.0,
            probe("/readyz/caches").await?.0,
            probe("/readyz/nope").await?.0
        ],
        [500, 500, 404]
    );
    fine.store(false, Ordering::Relaxed);
    assert!(probe("/readyz").await?.1.contains("[-]database failed: it is down"));
    assert_eq!(probe("/readyz?exclude=database").await?, (200, "ok".into()));

    assert_eq!(
        probe("/healthz?verbose").await?.1,
        "[+]mine ok\n[+]tasks ok\nhealthz check passed\n"
    );
    gate.let_one_through();
    eventually(async || {
        Ok(ensure!(
            probe("/healthz")
                .await?
                .1
                .contains("the task `poller` died: it gave up")
        ))
    })
    .await?;
    assert_eq!(
        [probe("/healthz").await?.0, probe("/healthz/mine").await?.0],
        [500, 200]
    );
    assert!(operator.stop().await.is_err());
    Ok(())
}

#[tokio::test]
async fn secure_metrics_and_routes_need_a_token_that_rbac_allows() -> Result<()> {
    let bench = Bench::new().await?;
    let counter = Counter::<u64>::default();
    counter.inc_by(7);
    let operator = bench
        .operator()
        .metric("mine", "Mine", counter)
        .routes(Router::new().route("/mine", get(async || "hello")));
    let operator = bench.launch(operator).flag("--metrics-secure").start().await?;
    let url = operator.metrics_url().replace("http:", "https:");
    let token = |path: &std::path::Path| {
        let kubeconfig: Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
        kubeconfig["users"][0]["user"]["token"].as_str().unwrap().to_owned()
    };
    let account = token(operator.kubeconfig());
    for path in ["/metrics", "/mine"] {
        for (token, code) in [("", 401), ("made-up", 401), (&account, 403)] {
            assert_eq!(fetch(format!("{url}{path}"), token).await?.0, code, "{path}");
        }
    }
    let name = bench.name();
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": format!("{name}-scraper")},
        "roleRef": {"kind": "ClusterRole", "name": format!("{name}-metrics-reader"), "apiGroup": "rbac.authorization.k8s.io"},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": format!("{name}-system")}],
    });
    bench.apply_yaml(&binding.to_string()).await?;
    eventually(async || {
        Ok(ensure!(
            fetch(format!("{url}/metrics"), &account)
                .await?
                .1
                .contains("\nmine_total 7\n")
        ))
    })
    .await?;
    assert_eq!(
        fetch(format!("{url}/mine"), &token(bench.cluster.kubeconfig())).await?,
        (200, "hello".into())
    );
    Ok(())
}

#[tokio::test]
async fn metrics_count_objects_and_name_them_only_on_request() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = bench
        .start(|setup| usual(setup.timestamp_metrics()), declare_children)
        .await?;
    bench.reach("good", json!({}), "True").await?;
    bench.reach("bad", json!({"children": ["Not A Name"]}), "False").await?;
    bench
        .patch::<Widget>("good", json!({"metadata": {"finalizers": ["other.io/hold"]}}))
        .await?;
    bench.delete::<Widget>("good").await?;
    eventually(async || {
        Ok(ensure!(
            operator.metric("kubewright_oldest_deletion_age_seconds", &[]).await? >= 1.0
        ))
    })
    .await?;
    for labels in [["Ready", "True"], ["Ready", "False"], ["Stalled", "True"]] {
        assert_eq!(operator.metric("kubewright_objects", &labels).await?, 1.0, "{labels:?}");
    }
    assert!(
        operator
            .metric("kubewright_object_creation_timestamp_seconds", &[r#"name="bad""#])
            .await?
            > 1e9
    );
    assert!(
        operator
            .metric("kubewright_object_deletion_timestamp_seconds", &[r#"name="good""#])
            .await?
            > 1e9
    );
    drop(operator);
    let operator = bench.start(usual, declare_children).await?;
    eventually(async || {
        Ok(ensure!(
            operator.metric("kubewright_cache_objects", &["Widget"]).await? == 2.0
        ))
    })
    .await?;
    assert!(!fetch(operator.metrics_url() + "/metrics", "").await?.1.contains("good"));
    Ok(())
}
