//! A ServiceMonitor, alert rules and a Grafana dashboard.

mod alerts;
mod dashboard;
mod series;

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use crate::install::{Install, value};
use crate::workload::selector;
use crate::{Component, rbac};

/// kube-prometheus-stack reads only the objects whose label `release` is the name of its Helm release. This is the usual name.
const STACK: &str = "kube-prometheus-stack";

impl Install<'_> {
    pub fn monitoring(self) -> Component {
        let mut metadata = self.meta(format!("{}-dashboard", self.name()));
        let labels = metadata.labels.get_or_insert_default();
        labels.insert("grafana_dashboard".to_owned(), "1".to_owned());
        let dashboard = ConfigMap {
            metadata,
            data: Some([(format!("{}.json", self.name()), dashboard::text(self))].into()),
            ..ConfigMap::default()
        };
        let shard = format!("__meta_kubernetes_pod_label_{}", self.shard_label()).replace(['.', '/', '-'], "_");
        let endpoint = json!({
            "port": "metrics",
            "scheme": "https",
            // The operator's metrics certificate is self-signed.
            "tlsConfig": {"insecureSkipVerify": true},
            "authorization": {"credentials": {"name": rbac::scraper_name(self), "key": "token"}},
            "relabelings": [{"action": "replace", "sourceLabels": [shard], "targetLabel": "shard"}],
        });
        let object = |kind: &str, spec: Value| {
            let mut metadata = value(&self.meta(self.name()));
            metadata["labels"]["release"] = STACK.into();
            json!({"apiVersion": "monitoring.coreos.com/v1", "kind": kind, "metadata": metadata, "spec": spec})
        };
        let mut objects = rbac::for_scraper(self);
        objects.extend([
            object(
                "ServiceMonitor",
                json!({"selector": selector(self), "endpoints": [endpoint]}),
            ),
            object(
                "PrometheusRule",
                json!({"groups": [{"name": self.name(), "rules": alerts::rules(self)}]}),
            ),
            value(&dashboard),
        ]);
        Component {
            name: "monitoring",
            about: "A ServiceMonitor and alert rules for the Prometheus operator, and a Grafana dashboard.",
            objects,
            patches: Vec::new(),
        }
    }
}
