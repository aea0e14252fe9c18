//! Says so if no Prometheus of the cluster would read the operator's ServiceMonitor or alerts.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

use super::overlay::Rendered;
use crate::session::{Session, title};

pub(super) async fn advise(session: &Session, rendered: &Rendered) {
    for object in &rendered.objects {
        let field = match object["kind"].as_str() {
            Some("ServiceMonitor") => "serviceMonitorSelector",
            Some("PrometheusRule") => "ruleSelector",
            _ => continue,
        };
        // Whoever deploys need not have the right to look.
        let servers = session.list("prometheuses.monitoring.coreos.com", None, "").await;
        let selectors = servers.iter().flatten().map(|server| &server["spec"][field]);
        let selectors: Vec<&Value> = selectors.filter(|it| it.is_object()).collect();
        if let Some(first) = selectors.first()
            && !selectors.iter().any(|selector| selects(selector, object))
        {
            eprintln!(
                "warning: no Prometheus reads the {}; in your overlay, give it labels that match {first}",
                title(object)
            );
        }
    }
}

fn selects(selector: &Value, object: &Value) -> bool {
    let labels: BTreeMap<String, String> =
        serde_json::from_value(object["metadata"]["labels"].clone()).unwrap_or_default();
    let selector = serde_json::from_value::<LabelSelector>(selector.clone()).ok();
    selector
        .and_then(|it| Selector::try_from(it).ok())
        .is_some_and(|it| it.matches(&labels))
}
