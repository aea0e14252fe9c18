//! A reconciler whose children are given as JSON in its Widget, and the things that others do to children.

use anyhow::ensure;
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, PostParams};
use kube::discovery::Scope;
use kubewright::{Outcome, Owned, OwnedOptions, Pass, Setup};
use kubewright_test::{Result, Running, eventually};
use serde_json::{Value, json};

use crate::bench::*;

pub(super) type Options = OwnedOptions<DynamicObject>;
pub(super) type Handles = Vec<(&'static str, Owned<DynamicObject>)>;

const KINDS: [&str; 6] = [
    "ConfigMap",
    "Deployment",
    "PersistentVolumeClaim",
    "Secret",
    "Service",
    "StatefulSet",
];

fn resource(kind: &str) -> ApiResource {
    match kind {
        "ClusterRole" => ApiResource::erase::<ClusterRole>(&()),
        "ConfigMap" => ApiResource::erase::<ConfigMap>(&()),
        "Deployment" => ApiResource::erase::<Deployment>(&()),
        "Job" => ApiResource::erase::<Job>(&()),
        "PersistentVolumeClaim" => ApiResource::erase::<PersistentVolumeClaim>(&()),
        "Pod" => ApiResource::erase::<Pod>(&()),
        "Secret" => ApiResource::erase::<Secret>(&()),
        "Service" => ApiResource::erase::<Service>(&()),
        "StatefulSet" => ApiResource::erase::<StatefulSet>(&()),
        "Widget" => ApiResource::erase::<Widget>(&()),
        other => panic!("no test uses {other}"),
    }
}

/// Every child counts as ready, since no pod runs here.
pub(super) fn handles(setup: &mut Setup<Script<Handles>>, options: fn(Options) -> Options) -> Handles {
    let mut handle = |kind| {
        let options = options(Options::default().ready_when(|_| true));
        (kind, setup.owns_dynamic(resource(kind), Scope::Namespaced, options))
    };
    KINDS.map(&mut handle).into()
}

/// Applies each of `spec.children`, but for Secrets, which it only ensures.
pub(super) fn reconcile<'a>(handles: &'a Handles, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        for text in &widget.spec.children {
            let child: Value = serde_json::from_str(text)?;
            let (kind, handle) = handles.iter().find(|(kind, _)| child["kind"] == *kind).unwrap();
            match *kind {
                "Secret" => handle.ensure(pass, from(child)).await?,
                _ => handle.apply(pass, from(child)).await?,
            };
        }
        Ok(Outcome::done())
    })
}

/// `content` holds the fields beside the kind and the name.
pub(super) fn object(kind: &str, name: &str, content: Value) -> Value {
    let head = json!({"apiVersion": resource(kind).api_version, "kind": kind, "metadata": {"name": name}});
    with(&head, content)
}

/// A Deployment or a StatefulSet with the one container `main`, to which `container` is added.
pub(super) fn workload(kind: &str, name: &str, container: Value) -> Value {
    let labels = json!({"app": name});
    let container = with(&json!({"name": "main", "image": "main:1"}), container);
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    object(
        kind,
        name,
        json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}),
    )
}

pub(super) fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("PersistentVolumeClaim", name, json!({"spec": spec}))
}

/// `value` after a merge patch.
pub(super) fn with(value: &Value, patch: Value) -> Value {
    let mut value = value.clone();
    json_patch::merge(&mut value, &patch);
    value
}

/// An object as a backup or a replicator writes it again: with its labels and annotations, and no identity.
pub(super) fn exported(object: &Value) -> Value {
    let lost = [
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "managedFields",
        "ownerReferences",
    ];
    let metadata: Value = lost.into_iter().map(|field| (field, Value::Null)).collect();
    let mut object = with(object, json!({"metadata": metadata, "status": null}));
    if object["kind"] == "Service" {
        object = with(&object, json!({"spec": {"clusterIP": null, "clusterIPs": null}}));
    }
    object
}

pub(super) fn spec(children: &[&Value]) -> Value {
    json!({"children": children.iter().map(ToString::to_string).collect::<Vec<_>>()})
}

pub(super) fn managers(object: &Value) -> Vec<&str> {
    let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries.filter_map(|entry| entry["manager"].as_str()).collect()
}

impl Bench {
    pub(super) fn with_options(&self, options: fn(Options) -> Options) -> kubewright::Operator {
        let declare = |setup: &mut Setup<Script<Handles>>| {
            setup.status::<WidgetStatus>();
            handles(setup, options)
        };
        self.scripted(declare, reconcile)
    }

    pub(super) async fn start_with(&self, options: fn(Options) -> Options) -> Result<Running> {
        self.launch(self.with_options(options)).start().await
    }

    pub(super) async fn start_plain(&self) -> Result<Running> {
        self.start_with(|options| options).await
    }

    /// Gives a Widget these children, and waits until it is ready.
    pub(super) async fn declare(&self, widget: &str, children: &[&Value]) -> Result<Widget> {
        self.reach(widget, spec(children), "True").await
    }

    /// The API of an object's kind, in its namespace or else in the sandbox.
    fn api_of(&self, object: &Value) -> Api<DynamicObject> {
        let kind = object["kind"].as_str().unwrap();
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(self.name());
        match kind {
            "ClusterRole" => Api::all_with(self.cluster.client(), &resource(kind)),
            _ => Api::namespaced_with(self.cluster.client(), namespace, &resource(kind)),
        }
    }

    /// The stored object that has this one's kind and name, or null.
    pub(super) async fn live(&self, object: &Value) -> Result<Value> {
        Ok(json!(self.api_of(object).get_opt(name(object)).await?))
    }

    pub(super) async fn wait_live(&self, object: &Value, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        eventually(async || {
            let live = self.live(object).await?;
            ensure!(
                holds(&live),
                "it is {}",
                with(&live, json!({"metadata": {"managedFields": null}}))
            );
            Ok(live)
        })
        .await
    }

    pub(super) async fn create_as(&self, manager: &str, object: &Value) -> Result<Value> {
        Ok(json!(
            self.api_of(object)
                .create(&post(manager), &from(object.clone()))
                .await?
        ))
    }

    pub(super) async fn replace_as(&self, manager: &str, object: &Value) -> Result<Value> {
        let api = self.api_of(object);
        Ok(json!(
            api.replace(name(object), &post(manager), &from(object.clone())).await?
        ))
    }

    /// What `kubectl replace -f` does with a file that has no annotations.
    pub(super) async fn replace_from_file(&self, widget: &str, spec: Value) -> Result<()> {
        let file = object("Widget", widget, json!({"spec": spec}));
        eventually(async || {
            let version = self.live(&file).await?["metadata"]["resourceVersion"].take();
            let guarded = with(&file, json!({"metadata": {"resourceVersion": version}}));
            self.replace_as("kubectl-replace", &guarded).await.map(drop)
        })
        .await
    }

    pub(super) async fn patch_as(&self, manager: &str, object: &Value, patch: Patch<Value>) -> Result<Value> {
        let params = PatchParams {
            field_manager: Some(manager.to_owned()),
            force: matches!(patch, Patch::Apply(_)),
            ..PatchParams::default()
        };
        Ok(json!(self.api_of(object).patch(name(object), &params, &patch).await?))
    }

    /// What an autoscaler does.
    pub(super) async fn scale(&self, object: &Value, replicas: u32) -> Result<()> {
        let params = PatchParams {
            field_manager: Some("autoscaler".to_owned()),
            ..PatchParams::default()
        };
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        self.api_of(object).patch_scale(name(object), &params, &patch).await?;
        Ok(())
    }

    /// Starts to delete an object, as `kubectl delete --cascade=orphan` does.
    pub(super) async fn orphan(&self, object: &Value) -> Result<()> {
        self.api_of(object)
            .delete(name(object), &DeleteParams::orphan())
            .await?;
        Ok(())
    }

    /// Deletes the objects and creates them again, with new uids. The operator must not be running.
    pub(super) async fn restore(&self, objects: &[&Value]) -> Result<()> {
        let mut saved = Vec::new();
        for object in objects {
            saved.push(exported(&self.live(object).await?));
        }
        for object in objects {
            self.api_of(object)
                .delete(name(object), &DeleteParams::background())
                .await?;
            self.wait_live(object, Value::is_null).await?;
        }
        for object in saved {
            self.create_as("velero", &object).await?;
        }
        Ok(())
    }
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn post(manager: &str) -> PostParams {
    PostParams {
        field_manager: Some(manager.to_owned()),
        dry_run: false,
    }
}
