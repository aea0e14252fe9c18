//! The WebApp operator on plain kube: `Controller::new().owns()`, and a server-side apply
//! of every child and of the status on each reconcile.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{
            ConfigMap, ConfigMapEnvSource, Container, ContainerPort, EnvFromSource, PodSpec,
            PodTemplateSpec, Service, ServicePort, ServiceSpec,
        },
    },
    apimachinery::pkg::{
        apis::meta::v1::{Condition, LabelSelector, Time},
        util::intstr::IntOrString,
    },
    jiff::Timestamp,
};
use kube::{
    Api, Client, CustomResource, Resource, ResourceExt,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams},
    runtime::{
        Controller,
        controller::{self, Action},
        watcher,
    },
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;
use sha2::{Digest, Sha256};

const MANAGER: &str = "webapp-operator";

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize)]
#[kube(group = "demo.example.com", version = "v1", kind = "WebApp", namespaced)]
#[kube(status = "WebAppStatus", schema = "disabled")]
pub struct WebAppSpec {
    image: String,
    replicas: i32,
    port: i32,
    #[serde(default)]
    config: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WebAppStatus {
    observed_generation: Option<i64>,
    ready_replicas: i32,
    conditions: Vec<Condition>,
}

fn selector(app: &WebApp) -> BTreeMap<String, String> {
    [("app.kubernetes.io/name".into(), app.name_any())].into()
}

fn child_meta(app: &WebApp) -> ObjectMeta {
    let mut labels = selector(app);
    labels.insert("app.kubernetes.io/managed-by".into(), MANAGER.into());
    ObjectMeta {
        name: Some(app.name_any()),
        labels: Some(labels),
        owner_references: app.controller_owner_ref(&()).map(|owner| vec![owner]),
        ..Default::default()
    }
}

fn config_map(app: &WebApp) -> ConfigMap {
    ConfigMap {
        metadata: child_meta(app),
        data: Some(app.spec.config.clone()),
        ..Default::default()
    }
}

fn deployment(app: &WebApp) -> Deployment {
    let hash = format!("{:x}", Sha256::digest(json!(app.spec.config).to_string()));
    let container = Container {
        name: "app".into(),
        image: Some(app.spec.image.clone()),
        ports: Some(vec![ContainerPort {
            container_port: app.spec.port,
            ..Default::default()
        }]),
        env_from: (!app.spec.config.is_empty()).then(|| {
            vec![EnvFromSource {
                config_map_ref: Some(ConfigMapEnvSource {
                    name: app.name_any(),
                    optional: None,
                }),
                ..Default::default()
            }]
        }),
        ..Default::default()
    };
    Deployment {
        metadata: child_meta(app),
        spec: Some(DeploymentSpec {
            replicas: Some(app.spec.replicas),
            selector: LabelSelector {
                match_labels: Some(selector(app)),
                ..Default::default()
            },
            template: PodTemplateSpec {
                metadata: Some(ObjectMeta {
                    labels: Some(selector(app)),
                    annotations: Some([("demo.example.com/config-hash".into(), hash)].into()),
                    ..Default::default()
                }),
                spec: Some(PodSpec {
                    containers: vec![container],
                    ..Default::default()
                }),
            },
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn service(app: &WebApp) -> Service {
    Service {
        metadata: child_meta(app),
        spec: Some(ServiceSpec {
            selector: Some(selector(app)),
            ports: Some(vec![ServicePort {
                port: 80,
                target_port: Some(IntOrString::Int(app.spec.port)),
                ..Default::default()
            }]),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn status(app: &WebApp, ready: i32) -> WebAppStatus {
    let (status, reason) = if ready >= app.spec.replicas {
        ("True", "Available")
    } else {
        ("False", "Progressing")
    };
    let since = (app.status.iter().flat_map(|s| &s.conditions))
        .find(|c| c.type_ == "Ready" && c.status == status)
        .map_or_else(|| Time(Timestamp::now()), |c| c.last_transition_time.clone());
    WebAppStatus {
        observed_generation: app.metadata.generation,
        ready_replicas: ready,
        conditions: vec![Condition {
            type_: "Ready".into(),
            status: status.into(),
            reason: reason.into(),
            message: format!("{ready}/{} replicas ready", app.spec.replicas),
            observed_generation: app.metadata.generation,
            last_transition_time: since,
        }],
    }
}

async fn apply<K>(client: &Client, namespace: &str, child: K) -> kube::Result<K>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    K: Clone + Debug + DeserializeOwned + Serialize,
{
    let params = PatchParams::apply(MANAGER).force();
    Api::<K>::namespaced(client.clone(), namespace)
        .patch(&child.name_any(), &params, &Patch::Apply(&child))
        .await
}

async fn reconcile(app: Arc<WebApp>, client: Arc<Client>) -> kube::Result<Action> {
    if app.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let (name, namespace) = (app.name_any(), app.namespace().unwrap_or_default());

    if app.spec.config.is_empty() {
        let api = Api::<ConfigMap>::namespaced(Client::clone(&client), &namespace);
        let ours = |cm: &ObjectMeta| {
            (cm.owner_references.iter().flatten()).any(|o| Some(&o.uid) == app.metadata.uid.as_ref())
        };
        if api.get_opt(&name).await?.is_some_and(|cm| ours(&cm.metadata)) {
            api.delete(&name, &DeleteParams::default()).await?;
        }
    } else {
        apply(&client, &namespace, config_map(&app)).await?;
    }
    let applied = apply(&client, &namespace, deployment(&app)).await?;
    apply(&client, &namespace, service(&app)).await?;

    let ready = applied.status.and_then(|s| s.ready_replicas).unwrap_or(0);
    let patch = json!({
        "apiVersion": WebApp::api_version(&()),
        "kind": WebApp::kind(&()),
        "status": status(&app, ready),
    });
    Api::<WebApp>::namespaced(Client::clone(&client), &namespace)
        .patch_status(&name, &PatchParams::apply(MANAGER).force(), &Patch::Apply(patch))
        .await?;
    Ok(Action::await_change())
}

fn error_policy(_: Arc<WebApp>, _: &kube::Error, _: Arc<Client>) -> Action {
    Action::requeue(Duration::from_secs(5))
}

#[tokio::main]
async fn main() -> kube::Result<()> {
    tracing_subscriber::fmt().with_ansi(false).init();
    let client = Client::try_default().await?;
    let watch = watcher::Config::default;
    Controller::new(Api::<WebApp>::all(client.clone()), watch())
        .owns(Api::<ConfigMap>::all(client.clone()), watch())
        .owns(Api::<Deployment>::all(client.clone()), watch())
        .owns(Api::<Service>::all(client.clone()), watch())
        .with_config(controller::Config::default().concurrency(16))
        .shutdown_on_signal()
        .run(reconcile, error_policy, Arc::new(client))
        .for_each(|result| async move {
            if let Err(error) = result {
                tracing::warn!(?error, "reconcile failed");
            }
        })
        .await;
    Ok(())
}
