//! The Grafana dashboard. It is the same for every install, since Grafana keeps one of each title.
//!
//! Its variables have no braces, as Flux would substitute those.

use serde_json::{Value, json};

use super::series::expand;
use crate::install::Install;
use crate::workload::metrics_service;

/// Title, unit, legend and query.
const PANELS: [[&str; 4]; 16] = [
    [
        "Objects by condition",
        "short",
        "{{controller}} {{condition}}={{status}}",
        "sum by (controller, condition, status) (kubewright_objects{OURS} and on (instance) AT_WORK_NOW)",
    ],
    [
        "Passes",
        "ops",
        "{{controller}} {{result}}",
        "sum by (controller, result) (rate(controller_runtime_reconcile_total{OURS}[5m]))",
    ],
    [
        "Pass time, 99th percentile",
        "s",
        "{{controller}}",
        "histogram_quantile(0.99, sum by (controller, le) (rate(controller_runtime_reconcile_time_seconds_bucket{OURS}[5m])))",
    ],
    [
        "Queue depth",
        "short",
        "{{pod}} {{controller}}",
        "sum by (pod, controller) (workqueue_depth{OURS})",
    ],
    [
        "Time since a pass succeeded",
        "s",
        "{{controller}}",
        "min by (controller) (kubewright_last_success_age_seconds{OURS} and on (instance) AT_WORK_NOW)",
    ],
    [
        "Oldest deletion",
        "s",
        "{{controller}}",
        "max by (controller) (kubewright_oldest_deletion_age_seconds{OURS})",
    ],
    [
        "API requests",
        "reqps",
        "{{method}} {{code}}",
        "sum by (method, code) (rate(rest_client_requests_total{OURS}[5m]))",
    ],
    [
        "API request time, 99th percentile",
        "s",
        "{{verb}}",
        "histogram_quantile(0.99, sum by (verb, le) (rate(rest_client_request_duration_seconds_bucket{OURS}[5m])))",
    ],
    [
        "Applies skipped",
        "ops",
        "{{controller}}",
        "sum by (controller) (rate(kubewright_applies_skipped_total{OURS}[5m]))",
    ],
    [
        "Webhook calls",
        "reqps",
        "{{webhook}} {{code}}",
        "sum by (webhook, code) (rate(controller_runtime_webhook_requests_total{OURS}[5m]))",
    ],
    [
        "Webhook time, 99th percentile",
        "s",
        "{{webhook}}",
        "histogram_quantile(0.99, sum by (webhook, le) (rate(controller_runtime_webhook_latency_seconds_bucket{OURS}[5m])))",
    ],
    ["Leader", "short", "{{pod}}", "leader_election_master_status{OURS}"],
    ["Slots", "short", "{{pod}}", "kubewright_slots{OURS}"],
    [
        "Cached objects",
        "short",
        "{{pod}} {{kind}}",
        "kubewright_cache_objects{OURS}",
    ],
    ["Memory", "bytes", "{{pod}}", "process_resident_memory_bytes{OURS}"],
    [
        "CPU",
        "percentunit",
        "{{pod}}",
        "rate(process_cpu_seconds_total{OURS}[5m])",
    ],
];

pub(super) fn text(install: Install<'_>) -> String {
    let job = format!(r#"job="{}""#, metrics_service(install));
    let ours = format!(r#"{job},namespace="$namespace""#);
    let source = json!({"type": "prometheus", "uid": "$datasource"});
    let panel = |(index, [title, unit, legend, query]): (usize, &[&str; 4])| {
        json!({
            "id": index + 1,
            "type": "timeseries",
            "title": title,
            "datasource": source,
            "gridPos": {"x": index % 2 * 12, "y": index / 2 * 8, "w": 12, "h": 8},
            "fieldConfig": {"defaults": {"unit": unit}, "overrides": []},
            "targets": [{"refId": "A", "expr": expand(query, &ours), "legendFormat": legend}],
        })
    };
    let applies = |panel: &&[&str; 4]| install.description.serves_webhooks() || !panel[3].contains("_webhook_");
    let installs = format!("label_values(kubewright:shard:installed{{{job}}}, namespace)");
    let mut dashboard = json!({
        "title": install.name(),
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [
            {"name": "datasource", "type": "datasource", "query": "prometheus"},
            {"name": "namespace", "type": "query", "datasource": source, "query": installs, "refresh": 2},
        ]},
        "panels": PANELS.iter().filter(applies).enumerate().map(panel).collect::<Value>(),
    });
    dashboard.sort_all_objects();
    format!("{dashboard:#}\n")
}
