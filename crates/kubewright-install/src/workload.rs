use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment};
use k8s_openapi::api::core::v1::{
    Capabilities, Container, ContainerPort, EnvVar, HTTPGetAction, PodSecurityContext, PodSpec, PodTemplateSpec, Probe,
    ResourceRequirements, SeccompProfile, SecurityContext, Service, ServicePort, ServiceSpec,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::core::ObjectMeta;
use serde_json::Value;

use crate::install::{Install, some, value};

pub use kubewright_internal::description::CONTAINER;

pub(crate) fn metrics_service(install: Install<'_>) -> String {
    install.description.names().metrics_service()
}

pub(crate) fn selector(install: Install<'_>) -> LabelSelector {
    LabelSelector {
        match_labels: Some(install.labels()),
        match_expressions: None,
    }
}

impl Install<'_> {
    /// The Deployment and its Services.
    pub fn workload(self) -> Vec<Value> {
        let mut objects = vec![
            value(&deployment(self, None)),
            service(self, metrics_service(self), "metrics", 8443),
        ];
        if self.description.serves_webhooks() {
            objects.push(service(
                self,
                self.description.names().webhook_service(),
                "webhook",
                443,
            ));
        }
        objects
    }
}

fn service(install: Install<'_>, name: String, port_name: &str, port: i32) -> Value {
    let target_port = Some(IntOrString::String(port_name.to_owned()));
    let ports = Some(vec![ServicePort {
        name: some(port_name),
        port,
        target_port,
        ..ServicePort::default()
    }]);
    let spec = ServiceSpec {
        selector: Some(install.labels()),
        ports,
        ..ServiceSpec::default()
    };
    value(&Service {
        metadata: install.meta(name),
        spec: Some(spec),
        status: None,
    })
}

/// Services select every shard's pods, and each Deployment only its own.
pub(crate) fn deployment(install: Install<'_>, shard: Option<&str>) -> Deployment {
    let key = install.shard_label();
    let mut labels = install.labels();
    labels.extend(shard.map(|shard| (key.clone(), shard.to_owned())));
    let unlabelled = LabelSelectorRequirement {
        key,
        operator: "DoesNotExist".to_owned(),
        values: None,
    };
    let match_expressions = shard.is_none().then(|| vec![unlabelled]);
    let name = shard.map_or_else(
        || install.name().to_owned(),
        |shard| format!("{}-{shard}", install.name()),
    );
    let pod = PodSpec {
        service_account_name: some(install.name()),
        containers: vec![container(install)],
        enable_service_links: Some(false),
        security_context: Some(PodSecurityContext {
            run_as_non_root: Some(true),
            seccomp_profile: Some(SeccompProfile {
                type_: "RuntimeDefault".to_owned(),
                localhost_profile: None,
            }),
            ..PodSecurityContext::default()
        }),
        ..PodSpec::default()
    };
    // The old pod serves webhooks until the new one is ready.
    let surge = RollingUpdateDeployment {
        max_surge: Some(IntOrString::Int(1)),
        max_unavailable: Some(IntOrString::Int(0)),
    };
    let spec = DeploymentSpec {
        replicas: Some(1),
        selector: LabelSelector {
            match_labels: Some(labels.clone()),
            match_expressions,
        },
        strategy: Some(DeploymentStrategy {
            type_: some("RollingUpdate"),
            rolling_update: Some(surge),
        }),
        template: PodTemplateSpec {
            metadata: Some(ObjectMeta {
                labels: Some(labels.clone()),
                ..ObjectMeta::default()
            }),
            spec: Some(pod),
        },
        ..DeploymentSpec::default()
    };
    Deployment {
        metadata: ObjectMeta {
            labels: Some(labels),
            ..install.meta(name)
        },
        spec: spec.into(),
        status: None,
    }
}

/// Settings are variables and not arguments, because a patch can add to variables but only replace arguments.
fn container(install: Install<'_>) -> Container {
    let mut ports = vec![("health", 8081), ("metrics", 8443)];
    let mut settings = vec![
        ("LEADER_ELECT", "true"),
        ("HEALTH_PROBE_BIND_ADDRESS", ":8081"),
        ("METRICS_BIND_ADDRESS", ":8443"),
        ("METRICS_SECURE", "true"),
    ];
    if install.description.serves_webhooks() {
        ports.push(("webhook", 9443));
        settings.extend([("WEBHOOK_BIND_ADDRESS", ":9443"), ("WEBHOOK_SHUTDOWN_DELAY", "5s")]);
    }
    let variable = |(name, text)| EnvVar {
        name: format!("OPERATOR_{name}"),
        value: some(text),
        value_from: None,
    };
    let port = |(name, container_port)| ContainerPort {
        name: some(name),
        container_port,
        ..ContainerPort::default()
    };
    let amount = |(name, amount): (&str, &str)| (name.to_owned(), Quantity(amount.to_owned()));
    Container {
        name: CONTAINER.to_owned(),
        image: Some(format!("{}:dev", install.name())),
        env: Some(settings.into_iter().map(variable).collect()),
        ports: Some(ports.into_iter().map(port).collect()),
        liveness_probe: Some(probe("/healthz", 10)),
        readiness_probe: Some(probe("/readyz", 2)),
        resources: Some(ResourceRequirements {
            requests: Some([("cpu", "10m"), ("memory", "32Mi")].map(amount).into()),
            limits: Some([("memory", "512Mi")].map(amount).into()),
            claims: None,
        }),
        security_context: Some(SecurityContext {
            allow_privilege_escalation: Some(false),
            read_only_root_filesystem: Some(true),
            capabilities: Some(Capabilities {
                add: None,
                drop: Some(vec!["ALL".to_owned()]),
            }),
            ..SecurityContext::default()
        }),
        termination_message_policy: some("FallbackToLogsOnError"),
        ..Container::default()
    }
}

fn probe(path: &str, period_seconds: i32) -> Probe {
    let get = HTTPGetAction {
        path: some(path),
        port: IntOrString::String("health".to_owned()),
        ..HTTPGetAction::default()
    };
    Probe {
        http_get: Some(get),
        period_seconds: Some(period_seconds),
        timeout_seconds: Some(2),
        ..Probe::default()
    }
}
