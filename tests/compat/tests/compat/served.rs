//! The operator of the first release at work, with the routes and metrics that it serves.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kubewright_test::{Cluster, eventually};
use serde_json::{Value, json};

use crate::{OPERATOR, account, api, here, site, wait_ready};

/// The listener, the method, the path, and the status of the answer to a request without a body.
const ROUTES: [(&str, &str, &str, u16); 17] = [
    ("health", "GET", "/healthz", 200),
    ("health", "GET", "/healthz/tasks", 200),
    ("health", "GET", "/readyz", 200),
    ("health", "GET", "/readyz?verbose", 200),
    ("health", "GET", "/readyz/always", 200),
    ("health", "GET", "/readyz/caches", 200),
    ("health", "GET", "/readyz/crds", 200),
    ("health", "GET", "/readyz/leader", 200),
    ("health", "GET", "/readyz/metrics-certificate", 200),
    ("health", "GET", "/readyz/shutdown", 200),
    ("health", "GET", "/readyz/webhook-certificate", 200),
    (
        "metrics",
        "GET",
        "/debug/explain?kind=Site&namespace=NAMESPACE&name=a",
        200,
    ),
    ("metrics", "GET", "/hello", 200),
    ("metrics", "GET", "/metrics", 200),
    ("webhooks", "POST", "/convert", 400),
    ("webhooks", "POST", "/mutate-frozen-example-com-v1-site", 400),
    ("webhooks", "POST", "/validate-frozen-example-com-v1-site", 400),
];

/// Each family as `name type`, and each label of it as `name label`.
pub(crate) fn metrics(text: &str) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let mut family = "";
    for line in text.lines().filter(|line| !line.contains("frozen_visits")) {
        if let Some((name, type_)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) {
            family = name;
            found.insert(format!("{name} is a {type_}"));
        } else if !line.starts_with('#')
            && let Some((_, labels)) = line.split_once('{')
        {
            let names = labels.split("\",").filter_map(|pair| Some(pair.split_once("=\"")?.0));
            found.extend(names.map(|label| format!("{family} has the label {label}")));
        }
    }
    found
}

#[tokio::test]
async fn the_operator_works_and_serves_its_routes_and_metrics() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.simulate_pods().await?;
    let launch = cluster
        .launch_program(OPERATOR)
        .flag("--leader-elect")
        .flag("--metrics-secure");
    let operator = launch.flag("--greeting=hi").start().await?;
    let sandbox = cluster.sandbox().await?;
    let namespace = sandbox.name();
    let refusal = sandbox
        .apply_yaml(&site(namespace, "a", "web:latest").to_string())
        .await
        .unwrap_err();
    assert!(format!("{refusal:#}").contains("pin it"), "{refusal:#}");
    sandbox.apply_yaml(&account(namespace)).await?;
    sandbox.apply_yaml(&site(namespace, "a", "web").to_string()).await?;
    wait_ready(&cluster, "Site", namespace, "a").await?;
    let old = json!(
        api(&cluster, "frozen.example.com/v1alpha1", "Site", namespace)
            .get("a")
            .await?
    );
    assert_eq!(
        [&old["spec"]["container"], &old["metadata"]["annotations"]["greeting"]],
        ["web:1", "hi"]
    );

    let client = kubewright_tools::http_client()
        .no_proxy()
        .tls_danger_accept_invalid_certs(true)
        .build()?;
    let kubeconfig: Value = serde_json::from_slice(&std::fs::read(cluster.kubeconfig())?)?;
    let token = kubeconfig["users"][0]["user"]["token"].as_str().unwrap();
    let metrics_url = operator.metrics_url().replace("http:", "https:");
    for (listener, method, path, code) in ROUTES {
        let base = match listener {
            "health" => operator.health_url(),
            "metrics" => metrics_url.clone(),
            _ => operator.webhook_url(),
        };
        let url = base + &path.replace("NAMESPACE", namespace);
        // `/readyz/caches` fails for a moment when the API server ends the watch, a second after the CRD has got its CA.
        eventually(async || {
            let request = client.request(method.parse()?, &url).bearer_auth(token);
            let status = request
                .header("content-type", "application/json")
                .send()
                .await?
                .status();
            Ok(ensure!(status == code, "{method} {path} answers {status}"))
        })
        .await?;
    }

    // Some families have a series only while an object is terminating, or is fought over.
    let sites = api(&cluster, "frozen.example.com/v1", "Site", namespace);
    let deployments = api(&cluster, "apps/v1", "Deployment", namespace);
    let merge = |patch| kube::api::Patch::Merge(patch);
    let mut held = site(namespace, "held", "web:1");
    held["metadata"]["finalizers"] = json!(["example.com/test"]);
    sandbox.apply_yaml(&held.to_string()).await?;
    wait_ready(&cluster, "Site", namespace, "held").await?;
    sites.delete("held", &Default::default()).await?;
    let scrape = eventually(async || {
        let drift = json!({"metadata": {"annotations": {"frozen.example.com/applied-hash": "0"}}});
        deployments.patch("a", &Default::default(), &merge(drift)).await?;
        let text = client
            .get(format!("{metrics_url}/metrics"))
            .bearer_auth(token)
            .send()
            .await?
            .text()
            .await?;
        ensure!(
            text.contains("kubewright_rewrite_loops") && text.contains("object_deletion_timestamp"),
            "{text}"
        );
        Ok(text)
    });
    let found: String = metrics(&scrape.await?).iter().map(|line| format!("{line}\n")).collect();
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(here("metrics.txt"), &found)?;
    }
    assert_eq!(
        found,
        std::fs::read_to_string(here("metrics.txt"))?,
        "dashboards and alerts use these; if the change is intended, run this with UPDATE_SNAPSHOTS=1"
    );
    eventually(async || {
        Ok(ensure!(
            api(&cluster, "v1", "ConfigMap", "default")
                .get_opt("held")
                .await?
                .is_none()
        ))
    })
    .await
}
