//! The alert rules of one install. Each has a section in `docs/alerts.md`.

use serde_json::{Value, json};

use super::series::expand;
use crate::install::Install;
use crate::workload::metrics_service;

struct Alert {
    name: &'static str,
    severity: &'static str,
    /// How long it must hold.
    duration: &'static str,
    query: &'static str,
    /// Whether an outage of the whole install would raise it too. It then gives way to the alert for that.
    follows_an_outage: bool,
    description: &'static str,
}

const ALERTS: [Alert; 10] = [
    Alert {
        name: "OperatorHasNoLeader",
        severity: "critical",
        duration: "5m",
        // A shard is known from the manifests or from a pod. With no leader at all there is one alert, and not one for each shard.
        query: "(max by (shard) (kubewright:shard:installed{OURS} or up{OURS}) unless on (shard) LEADERS) and on () LEADERS \
                or absent(LEADERS)",
        follows_an_outage: false,
        description: "No replica leads{{ with $labels.shard }} the shard {{ . }}{{ end }}, or none can be scraped. Look at the pods and their logs.",
    },
    Alert {
        name: "OperatorCacheNotSynced",
        severity: "critical",
        duration: "5m",
        query: "max(kubewright_caches_unsynced{OURS} and on (instance) AT_WORK) > 0",
        follows_an_outage: false,
        description: "The operator cannot list or watch a kind, so it misses changes. The log and /readyz/caches say which, and why.",
    },
    Alert {
        name: "OperatorSlotsNotHeld",
        severity: "critical",
        duration: "5m",
        query: "sum by (shard) (kubewright_slots{OURS}) < 64 and on (shard) max_over_time(leader_election_master_status{OURS}[1m]) == 1",
        follows_an_outage: true,
        description: "Only {{ $value }} of the 64 slots have a replica that can be scraped. Look at the pods and their logs.",
    },
    Alert {
        name: "OperatorPassesFailing",
        severity: "warning",
        duration: "15m",
        query: "sum by (controller) (rate(controller_runtime_reconcile_errors_total{OURS}[10m])) \
                / sum by (controller) (rate(controller_runtime_reconcile_total{OURS}[10m])) > 0.5",
        follows_an_outage: true,
        description: "Most passes of {{ $labels.controller }} fail. The objects' Ready condition and Events say why.",
    },
    Alert {
        name: "OperatorPassesHanging",
        severity: "warning",
        duration: "5m",
        query: "max by (controller) (workqueue_longest_running_processor_seconds{OURS}) > 600",
        follows_an_outage: true,
        description: "A pass of {{ $labels.controller }} has run for over ten minutes, so it probably blocks its thread. Restart the pod.",
    },
    Alert {
        name: "OperatorObjectsStalled",
        severity: "warning",
        duration: "15m",
        query: r#"max by (controller) (kubewright_objects{OURS,condition="Stalled"}) > 0"#,
        follows_an_outage: false,
        description: "Objects of {{ $labels.controller }} wait for a person. Their Stalled condition says what to change.",
    },
    Alert {
        name: "OperatorReleaseHalted",
        severity: "warning",
        duration: "1m",
        query: r#"max by (controller) (kubewright_paced_restarts{OURS,state="failed"}) > 0"#,
        follows_an_outage: false,
        description: "An object of {{ $labels.controller }} has not come back from its restart for a new build, so no other is restarted. It has the condition ReleaseHalted.",
    },
    Alert {
        name: "OperatorDeletionStuck",
        severity: "warning",
        duration: "5m",
        query: "max by (controller) (kubewright_oldest_deletion_age_seconds{OURS}) > 1800",
        follows_an_outage: true,
        description: "An object of {{ $labels.controller }} has been terminating for over 30 minutes. Look at its finalizers and Ready condition.",
    },
    Alert {
        name: "OperatorWebhookFailing",
        severity: "warning",
        duration: "5m",
        query: "sum(increase(controller_runtime_webhook_panics_total{OURS}[10m])) > 0",
        follows_an_outage: false,
        description: "A webhook panics, which denies the request. The log has the cause.",
    },
    Alert {
        name: "OperatorCertificateExpiring",
        severity: "critical",
        duration: "15m",
        // A replica that has no certificate yet reports 0, and is not ready.
        query: "min(kubewright_webhook_certificate_expiry_timestamp_seconds{OURS} > 0) - time() < 7 * 86400",
        follows_an_outage: false,
        description: "The webhook certificate expires within a week and has not been replaced. The log says why.",
    },
];

pub(super) fn rules(install: Install<'_>) -> Vec<Value> {
    let (name, namespace) = (install.name(), install.embedded_namespace);
    let ours = format!(r#"job="{}",namespace="{namespace}""#, metrics_service(install));
    let outage = format!(
        r#"ALERTS{{alertname=~"OperatorHasNoLeader|OperatorCacheNotSynced",alertstate="firing",operator="{name}",namespace="{namespace}",shard=""}}"#
    );
    let rule = |alert: &Alert| {
        let mut query = expand(alert.query, &ours);
        if alert.follows_an_outage {
            query = format!("({query}) unless on () {outage}");
        }
        let section = format!("{}/alerts.md#{}", install.manual, alert.name.to_lowercase());
        json!({
            "alert": alert.name,
            "expr": query,
            "for": alert.duration,
            "labels": {"severity": alert.severity, "operator": name, "namespace": namespace},
            "annotations": {"description": alert.description, "runbook_url": section},
        })
    };
    let applies = |alert: &&Alert| install.description.serves_webhooks() || !alert.query.contains("_webhook_");
    let alerts = ALERTS.iter().filter(applies).map(rule);
    [install.shard_rule(None)].into_iter().chain(alerts).collect()
}

impl Install<'_> {
    /// Tells Prometheus of a shard, so that it is missed for as long as it has no pod. `None` is that of the unlabelled objects.
    pub fn shard_rule(self, shard: Option<&str>) -> Value {
        let mut labels = json!({"job": metrics_service(self), "namespace": self.embedded_namespace});
        if let Some(shard) = shard {
            labels["shard"] = shard.into();
        }
        json!({"record": "kubewright:shard:installed", "expr": "vector(1)", "labels": labels})
    }
}
