//! The objects that a WebApp needs, as plain values.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};
use k8s_openapi::api::core::v1::{
    ConfigMap, ConfigMapEnvSource, Container, ContainerPort, EnvFromSource, PodSpec, PodTemplateSpec, Probe, Service,
    ServicePort, ServiceSpec, TCPSocketAction,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use serde_json::json;
use sha2::{Digest, Sha256};
use webapp_api::v1::WebApp;

fn named(app: &WebApp) -> ObjectMeta {
    ObjectMeta {
        name: Some(app.name_any()),
        ..ObjectMeta::default()
    }
}

fn pod_labels(app: &WebApp) -> Option<BTreeMap<String, String>> {
    Some([("demo.example.com/webapp".to_owned(), app.name_any())].into())
}

pub(crate) fn config_map(app: &WebApp) -> ConfigMap {
    ConfigMap {
        metadata: named(app),
        data: Some(app.spec.config.clone()),
        ..ConfigMap::default()
    }
}

pub(crate) fn deployment(app: &WebApp) -> Deployment {
    let configured = !app.spec.config.is_empty();
    let source = ConfigMapEnvSource {
        name: app.name_any(),
        optional: None,
    };
    let listens = TCPSocketAction {
        port: IntOrString::String("http".to_owned()),
        host: None,
    };
    let container = Container {
        name: "web".to_owned(),
        image: Some(app.spec.image.clone()),
        ports: Some(vec![ContainerPort {
            name: Some("http".to_owned()),
            container_port: app.spec.port.into(),
            ..ContainerPort::default()
        }]),
        env_from: configured.then(|| {
            vec![EnvFromSource {
                config_map_ref: Some(source),
                ..EnvFromSource::default()
            }]
        }),
        readiness_probe: Some(Probe {
            tcp_socket: Some(listens),
            ..Probe::default()
        }),
        ..Container::default()
    };
    // Variables are read when a container starts, so a change has to replace the pods.
    let digest = || hex::encode(&Sha256::digest(json!(app.spec.config).to_string())[..8]);
    let annotations = configured.then(|| [("demo.example.com/config-hash".to_owned(), digest())].into());
    let spec = DeploymentSpec {
        replicas: Some(app.spec.replicas.into()),
        selector: LabelSelector {
            match_labels: pod_labels(app),
            match_expressions: None,
        },
        template: PodTemplateSpec {
            metadata: Some(ObjectMeta {
                labels: pod_labels(app),
                annotations,
                ..ObjectMeta::default()
            }),
            spec: Some(PodSpec {
                containers: vec![container],
                ..PodSpec::default()
            }),
        },
        ..DeploymentSpec::default()
    };
    Deployment {
        metadata: named(app),
        spec: Some(spec),
        status: None,
    }
}

pub(crate) fn service(app: &WebApp) -> Service {
    let port = ServicePort {
        port: 80,
        target_port: Some(IntOrString::String("http".to_owned())),
        ..ServicePort::default()
    };
    let spec = ServiceSpec {
        selector: pod_labels(app),
        ports: Some(vec![port]),
        ..ServiceSpec::default()
    };
    Service {
        metadata: named(app),
        spec: Some(spec),
        status: None,
    }
}
