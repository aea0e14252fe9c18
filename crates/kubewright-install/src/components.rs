//! The optional parts that every install is offered.

use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPeer, NetworkPolicyPort, NetworkPolicySpec,
};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kubewright_internal::description::is_converted;
use serde_json::{Value, json};

use crate::install::{Install, some, value};
use crate::webhooks::{self, Coverage};
use crate::workload::{CONTAINER, deployment, selector};
use crate::{Component, rbac};

/// Those of the component `sharding`.
pub const SHARDS: [&str; 2] = ["a", "b"];

impl Install<'_> {
    pub fn components(self) -> Vec<Component> {
        let mut all = vec![
            high_availability(self),
            auto_sharding(self),
            network_policy(self),
            single_namespace(self),
            namespace_selector(self),
            self.monitoring(),
        ];
        all.extend(self.description.serves_webhooks().then(|| cert_manager(self)));
        all
    }

    /// The shards `a` and `b`. Their pods are to be copies of the base's, which tell their shard from their label.
    pub fn sharding(self) -> Component {
        let label = json!({"fieldRef": {"fieldPath": format!("metadata.labels['{}']", self.shard_label())}});
        let env =
            json!([{"name": "OPERATOR_SHARDED", "value": "true"}, {"name": "OPERATOR_SHARD", "valueFrom": label}]);
        let shard = |name| {
            let mut shard = value(&deployment(self, Some(name)));
            shard["spec"]["template"]["spec"] = json!({});
            shard
        };
        Component {
            name: "sharding",
            about: "Adds the shards a and b, whose pods are copies of the operator's. List it after every other change.",
            objects: SHARDS.map(shard).into(),
            patches: vec![deployment_patch(
                self,
                json!({"template": {"spec": {"containers": [{"name": CONTAINER, "env": env}]}}}),
            )],
        }
    }
}

/// A patch to `object` that holds these fields.
fn patch(object: &Value, mut fields: Value) -> Value {
    fields["apiVersion"] = object["apiVersion"].clone();
    fields["kind"] = object["kind"].clone();
    for name in ["name", "namespace"] {
        if let Some(text) = object["metadata"].get(name) {
            fields["metadata"][name] = text.clone();
        }
    }
    fields
}

fn deletions(objects: &[Value]) -> Vec<Value> {
    objects
        .iter()
        .map(|object| patch(object, json!({"$patch": "delete"})))
        .collect()
}

fn deployment_patch(install: Install<'_>, spec: Value) -> Value {
    let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": install.meta(install.name())});
    patch(&deployment, json!({"spec": spec}))
}

fn high_availability(install: Install<'_>) -> Component {
    let budget = PodDisruptionBudgetSpec {
        max_unavailable: Some(IntOrString::Int(1)),
        selector: Some(selector(install)),
        unhealthy_pod_eviction_policy: some("AlwaysAllow"),
        min_available: None,
    };
    let spread = ["kubernetes.io/hostname", "topology.kubernetes.io/zone"].map(|key| {
        json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": selector(install), "matchLabelKeys": ["pod-template-hash"]})
    });
    Component {
        name: "high-availability",
        about: "Two replicas, spread over nodes and zones, with a disruption budget.",
        objects: vec![value(&PodDisruptionBudget {
            metadata: install.meta(install.name()),
            spec: Some(budget),
            status: None,
        })],
        patches: vec![deployment_patch(
            install,
            json!({"replicas": 2, "template": {"spec": {"topologySpreadConstraints": spread}}}),
        )],
    }
}

fn auto_sharding(install: Install<'_>) -> Component {
    let variable = json!({"name": "OPERATOR_AUTO_SHARD", "value": "true"});
    Component {
        name: "auto-sharding",
        about: "Has every replica reconcile a share of the objects, and not only the leader.",
        objects: Vec::new(),
        patches: vec![deployment_patch(
            install,
            json!({"template": {"spec": {"containers": [{"name": CONTAINER, "env": [variable]}]}}}),
        )],
    }
}

fn network_policy(install: Install<'_>) -> Component {
    let rule = |port: &str, from| NetworkPolicyIngressRule {
        from,
        ports: Some(vec![NetworkPolicyPort {
            port: Some(IntOrString::String(port.to_owned())),
            ..NetworkPolicyPort::default()
        }]),
    };
    let labelled = LabelSelector {
        match_labels: Some([("metrics".to_owned(), "enabled".to_owned())].into()),
        match_expressions: None,
    };
    let mut ingress = vec![rule(
        "metrics",
        Some(vec![NetworkPolicyPeer {
            namespace_selector: Some(labelled),
            ..NetworkPolicyPeer::default()
        }]),
    )];
    // No selector can name the API server.
    ingress.extend(install.description.serves_webhooks().then(|| rule("webhook", None)));
    let spec = NetworkPolicySpec {
        pod_selector: Some(selector(install)),
        policy_types: Some(vec!["Ingress".to_owned()]),
        ingress: Some(ingress),
        egress: None,
    };
    Component {
        name: "network-policy",
        about: "Admits only webhook calls, and scrapes from namespaces labelled metrics=enabled.",
        objects: vec![value(&NetworkPolicy {
            metadata: install.meta(install.name()),
            spec: Some(spec),
        })],
        patches: Vec::new(),
    }
}

fn single_namespace(install: Install<'_>) -> Component {
    let own =
        json!({"name": "OPERATOR_WATCH_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}});
    let mut patches = deletions(&rbac::watched(install, true));
    patches.push(deployment_patch(
        install,
        json!({"template": {"spec": {"containers": [{"name": CONTAINER, "env": [own]}]}}}),
    ));
    for configuration in webhooks::configurations(install, Coverage::OwnNamespace) {
        let mut entries = configuration["webhooks"].clone();
        for entry in entries
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            let is_for_scale = entry["matchConditions"][0]["name"] == webhooks::NOT_OURS;
            entry.retain(|field, _| {
                field == "name" || field.ends_with("Selector") || (is_for_scale && field == "matchConditions")
            });
        }
        patches.push(patch(&configuration, json!({"webhooks": entries})));
    }
    Component {
        name: "single-namespace",
        about: "Reconciles and admits in no namespace but the operator's own, with a Role in place of the ClusterRole.",
        objects: rbac::watched(install, false),
        patches,
    }
}

fn namespace_selector(install: Install<'_>) -> Component {
    let selector =
        json!({"name": "OPERATOR_NAMESPACE_SELECTOR", "value": format!("{}/enabled=true", install.description.domain)});
    Component {
        name: "namespace-selector",
        about: "Reconciles only in the namespaces labelled <domain>/enabled=true, and adds the right to watch Namespaces.",
        objects: install.namespace_selector_rbac(),
        patches: vec![deployment_patch(
            install,
            json!({"template": {"spec": {"containers": [{"name": CONTAINER, "env": [selector]}]}}}),
        )],
    }
}

fn cert_manager(install: Install<'_>) -> Component {
    let name = install.description.names().webhook_service();
    let namespace = install.embedded_namespace;
    let secret = format!("{name}-tls");
    let directory = "/etc/webhook-certificate";
    let object = |kind: &str, spec: Value| json!({"apiVersion": "cert-manager.io/v1", "kind": kind, "metadata": install.meta(&name), "spec": spec});
    let certificate = json!({
        "secretName": secret,
        "dnsNames": [format!("{name}.{namespace}.svc")],
        // It signs itself, and RFC 5280 allows no issuer without a name.
        "subject": {"organizationalUnits": [install.name()]},
        "issuerRef": {"name": name},
    });
    let container = json!({
        "name": CONTAINER,
        "env": [{"name": "OPERATOR_WEBHOOK_CERT_PATH", "value": directory}],
        "volumeMounts": [{"name": "webhook-certificate", "mountPath": directory, "readOnly": true}],
    });
    let volume = json!({"name": "webhook-certificate", "secret": {"secretName": secret}});
    let mut patches = deletions(&rbac::certificates(install));
    patches.push(deployment_patch(
        install,
        json!({"template": {"spec": {"containers": [container], "volumes": [volume]}}}),
    ));
    let converted = install
        .description
        .crds
        .iter()
        .filter(|crd| is_converted(crd))
        .map(value);
    let annotation =
        json!({"metadata": {"annotations": {"cert-manager.io/inject-ca-from": format!("{namespace}/{name}")}}});
    patches.extend(
        install
            .webhook_configurations()
            .into_iter()
            .chain(converted)
            .map(|caller| patch(&caller, annotation.clone())),
    );
    Component {
        name: "cert-manager",
        about: "Takes the webhook certificate from cert-manager, and removes the operator's right to make its own.",
        objects: vec![
            object("Issuer", json!({"selfSigned": {}})),
            object("Certificate", certificate),
        ],
        patches,
    }
}
