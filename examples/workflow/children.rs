//! The objects of a Database. They show the shape of one, and are no recipe for running PostgreSQL.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Secret};
use kube::ResourceExt;
use serde_json::{Result, Value, from_value, json};

use crate::Database;

pub(crate) fn secret(database: &Database, password: &str) -> Result<Secret> {
    from_value(json!({"metadata": {"name": database.name_any()}, "stringData": {"POSTGRES_PASSWORD": password}}))
}

pub(crate) fn claim(database: &Database) -> Result<PersistentVolumeClaim> {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    from_value(json!({"metadata": {"name": database.name_any()}, "spec": spec}))
}

fn pod(database: &Database, restart_policy: &str, arguments: &[&str]) -> Value {
    let container = json!({
        "name": "postgres",
        "image": format!("postgres:{}", database.spec.version),
        "args": arguments,
        "envFrom": [{"secretRef": {"name": database.name_any()}}],
        "volumeMounts": [{"name": "data", "mountPath": "/var/lib/postgresql"}],
    });
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": database.name_any()}});
    json!({"restartPolicy": restart_policy, "containers": [container], "volumes": [volume]})
}

pub(crate) fn backup(database: &Database) -> Result<Job> {
    let name = format!("{}-before-{}", database.name_any(), database.spec.version);
    let pod = pod(
        database,
        "Never",
        &[
            "cp",
            "-a",
            "/var/lib/postgresql/data",
            &format!("/var/lib/postgresql/{name}"),
        ],
    );
    from_value(json!({"metadata": {"name": name}, "spec": {"template": {"spec": pod}}}))
}

pub(crate) fn server(database: &Database) -> Result<StatefulSet> {
    let labels = json!({"example.com/database": database.name_any()});
    let template = json!({"metadata": {"labels": labels}, "spec": pod(database, "Always", &["postgres"])});
    from_value(
        json!({"metadata": {"name": database.name_any()}, "spec": {"selector": {"matchLabels": labels}, "template": template}}),
    )
}
