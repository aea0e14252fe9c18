//! A ServiceMonitor, alert rules and a Grafana dashboard. In the queries, `JOB` stands for the job's label matcher.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use crate::install::{Install, value};
use crate::workload::{metrics_service, selector};
use crate::{Component, rbac};

/// Name, severity, how long it must hold, query, and what to tell the person on call.
const ALERTS: [[&str; 5]; 9] = [
    [
        "OperatorHasNoLeader",
        "critical",
        "5m",
        // The second half is for one shard among several, whose pods may all have gone.
        "absent(leader_election_master_status{JOB} == 1) or (max by (name) \
         (last_over_time(leader_election_master_status{JOB}[30m])) unless on (name) leader_election_master_status{JOB} == 1)",
        "No replica holds the Lease {{ $labels.name }}, or none can be scraped. Look at the pods and their logs.",
    ],
    [
        "OperatorCacheNotSynced",
        "critical",
        "5m",
        "max by (kind) (kubewright_caches_unsynced{JOB}) > 0",
        "The operator cannot list or watch {{ $labels.kind }}, so it misses changes. The log and /readyz/caches say why.",
    ],
    [
        "OperatorPassesFailing",
        "warning",
        "15m",
        "sum by (controller) (rate(controller_runtime_reconcile_errors_total{JOB}[10m])) \
         / sum by (controller) (rate(controller_runtime_reconcile_total{JOB}[10m])) > 0.5",
        "Most passes of {{ $labels.controller }} fail. The objects' Ready condition and Events say why.",
    ],
    [
        "OperatorPassesHanging",
        "warning",
        "5m",
        "max by (controller) (workqueue_longest_running_processor_seconds{JOB}) > 600",
        "A pass of {{ $labels.controller }} has run for over ten minutes, so it probably blocks its thread. Restart the pod.",
    ],
    [
        "OperatorObjectsStalled",
        "warning",
        "15m",
        r#"max by (controller) (kubewright_objects{JOB,condition="Stalled"}) > 0"#,
        "Objects of {{ $labels.controller }} wait for a person. Their Stalled condition says what to change.",
    ],
    [
        "OperatorReleaseHalted",
        "warning",
        "1m",
        r#"max by (controller) (kubewright_paced_restarts{JOB,state="failed"}) > 0"#,
        "An object of {{ $labels.controller }} has not come back from its restart for a new build, so no other is restarted. It has the condition ReleaseHalted.",
    ],
    [
        "OperatorDeletionStuck",
        "warning",
        "5m",
        "max by (controller) (kubewright_oldest_deletion_age_seconds{JOB}) > 1800",
        "An object of {{ $labels.controller }} has been terminating for over 30 minutes. Look at its finalizers and Ready condition.",
    ],
    [
        "OperatorWebhookFailing",
        "warning",
        "5m",
        "increase(controller_runtime_webhook_panics_total{JOB}[10m]) > 0",
        "A webhook panics, which denies the request. The log has the cause.",
    ],
    [
        "OperatorCertificateExpiring",
        "critical",
        "15m",
        "min(kubewright_webhook_certificate_expiry_timestamp_seconds{JOB}) - time() < 7 * 86400",
        "The webhook certificate expires within a week and has not been replaced. The log says why.",
    ],
];

/// Title, unit, legend and query.
const PANELS: [[&str; 4]; 14] = [
    [
        "Objects by condition",
        "short",
        "{{controller}} {{condition}}={{status}}",
        "max by (controller, condition, status) (kubewright_objects{JOB})",
    ],
    [
        "Passes",
        "ops",
        "{{controller}} {{result}}",
        "sum by (controller, result) (rate(controller_runtime_reconcile_total{JOB}[5m]))",
    ],
    [
        "Pass time, 99th percentile",
        "s",
        "{{controller}}",
        "histogram_quantile(0.99, sum by (controller, le) (rate(controller_runtime_reconcile_time_seconds_bucket{JOB}[5m])))",
    ],
    [
        "Queue depth",
        "short",
        "{{pod}} {{controller}}",
        "sum by (pod, controller) (workqueue_depth{JOB})",
    ],
    [
        "Time since a pass succeeded",
        "s",
        "{{controller}}",
        "min by (controller) (kubewright_last_success_age_seconds{JOB})",
    ],
    [
        "Oldest deletion",
        "s",
        "{{controller}}",
        "max by (controller) (kubewright_oldest_deletion_age_seconds{JOB})",
    ],
    [
        "API requests",
        "reqps",
        "{{method}} {{code}}",
        "sum by (method, code) (rate(rest_client_requests_total{JOB}[5m]))",
    ],
    [
        "Applies skipped",
        "ops",
        "{{controller}}",
        "sum by (controller) (rate(kubewright_applies_skipped_total{JOB}[5m]))",
    ],
    [
        "Webhook calls",
        "reqps",
        "{{webhook}} {{code}}",
        "sum by (webhook, code) (rate(controller_runtime_webhook_requests_total{JOB}[5m]))",
    ],
    [
        "Webhook time, 99th percentile",
        "s",
        "{{webhook}}",
        "histogram_quantile(0.99, sum by (webhook, le) (rate(controller_runtime_webhook_latency_seconds_bucket{JOB}[5m])))",
    ],
    ["Leader", "short", "{{pod}}", "leader_election_master_status{JOB}"],
    [
        "Cached objects",
        "short",
        "{{kind}}",
        "max by (kind) (kubewright_cache_objects{JOB})",
    ],
    ["Memory", "bytes", "{{pod}}", "process_resident_memory_bytes{JOB}"],
    [
        "CPU",
        "percentunit",
        "{{pod}}",
        "rate(process_cpu_seconds_total{JOB}[5m])",
    ],
];

pub(crate) fn component(install: Install<'_>) -> Component {
    let job = format!(r#"job="{}""#, metrics_service(install));
    let wanted = |query: &str| install.description.serves_webhooks() || !query.contains("_webhook_");
    let rules = ALERTS
        .iter()
        .filter(|alert| wanted(alert[3]))
        .map(|[name, severity, duration, query, description]| {
            json!({"alert": name, "expr": query.replace("JOB", &job), "for": duration,
            "labels": {"severity": severity, "operator": install.name()}, "annotations": {"description": description}})
        });
    let panels =
        PANELS
            .iter()
            .filter(|panel| wanted(panel[3]))
            .enumerate()
            .map(|(index, [title, unit, legend, query])| {
                json!({
                    "id": index + 1,
                    "type": "timeseries",
                    "title": title,
                    "datasource": {"type": "prometheus", "uid": "${datasource}"},
                    "gridPos": {"x": index % 2 * 12, "y": index / 2 * 8, "w": 12, "h": 8},
                    "fieldConfig": {"defaults": {"unit": unit}, "overrides": []},
                    "targets": [{"refId": "A", "expr": query.replace("JOB", &job), "legendFormat": legend}],
                })
            });
    let mut dashboard = json!({
        "title": install.name(),
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "templating": {"list": [{"name": "datasource", "type": "datasource", "query": "prometheus"}]},
        "panels": panels.collect::<Value>(),
    });
    dashboard.sort_all_objects();
    let mut metadata = install.meta(format!("{}-dashboard", install.name()));
    metadata
        .labels
        .get_or_insert_default()
        .insert("grafana_dashboard".to_owned(), "1".to_owned());
    let data = Some([(format!("{}.json", install.name()), format!("{dashboard:#}\n"))].into());

    // The operator's metrics certificate is self-signed.
    let endpoint = json!({"port": "metrics", "scheme": "https", "tlsConfig": {"insecureSkipVerify": true},
        "authorization": {"credentials": {"name": rbac::scraper_name(install), "key": "token"}}});
    let object = |kind: &str, spec: Value| json!({"apiVersion": "monitoring.coreos.com/v1", "kind": kind, "metadata": install.meta(install.name()), "spec": spec});
    Component {
        name: "monitoring",
        about: "A ServiceMonitor and alert rules for the Prometheus operator, and a Grafana dashboard.",
        objects: [
            rbac::for_scraper(install),
            vec![
                object(
                    "ServiceMonitor",
                    json!({"selector": selector(install), "endpoints": [endpoint]}),
                ),
                object(
                    "PrometheusRule",
                    json!({"groups": [{"name": install.name(), "rules": rules.collect::<Value>()}]}),
                ),
                value(&ConfigMap {
                    metadata,
                    data,
                    ..ConfigMap::default()
                }),
            ],
        ]
        .concat(),
        patches: Vec::new(),
    }
}
