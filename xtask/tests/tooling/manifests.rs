//! The reference operator's manifests, through kustomize, Helm and a real API server.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use kubewright_test::{Cluster, eventually};
use kubewright_tools::Tool;
use serde_json::{Value, json};
use xtask::checkout::repository;

use crate::{kubectl, our_xtask, output};

const COMPONENTS: [(&str, &str); 8] = [
    ("auto-sharding", "autoSharding=true"),
    ("high-availability", "highAvailability=true"),
    ("network-policy", "networkPolicy=true"),
    ("single-namespace", "singleNamespace=true"),
    ("namespace-selector", "namespaceSelector=true"),
    ("monitoring", "monitoring=true"),
    ("cert-manager", "certManager=true"),
    ("sharding", "shards={a,b}"),
];

pub(crate) const RELEASE_LABELS: [&str; 4] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "app.kubernetes.io/version",
    "helm.sh/chart",
];

/// A copy of the manifests, with an overlay `mine` that sets the namespace and the image, and adds these components.
pub(crate) fn overlay(namespace: &str, components: &[&str]) -> Result<tempfile::TempDir> {
    let copy = tempfile::tempdir()?;
    output(
        Command::new("cp")
            .arg("-R")
            .args(["crds", "deploy"].map(|name| repository().join(name)))
            .arg(copy.path()),
    )?;
    let components: Vec<_> = components
        .iter()
        .map(|name| format!("../deploy/components/{name}"))
        .collect();
    let image = json!({"name": "webapp-operator", "newName": "example.com/mine", "newTag": "v1"});
    let kustomization = json!({"namespace": namespace, "resources": ["../deploy/overlays/default"], "components": components, "images": [image]});
    std::fs::create_dir(copy.path().join("mine"))?;
    std::fs::write(copy.path().join("mine/kustomization.yaml"), kustomization.to_string())?;
    Ok(copy)
}

/// The objects that a command prints, in a fixed order, and without what only one of the two tools has.
pub(crate) fn objects(command: &mut Command) -> Result<Vec<Value>> {
    let printed = command.output()?;
    anyhow::ensure!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(&String::from_utf8(printed.stdout)?)?;
    // Helm keeps the CRDs by an annotation, so the chart has no policy for that.
    let is_the_policy = |object: &Value| object["metadata"]["name"] == "webapp-operator-deletion-protection";
    objects.retain(|object| object.is_object() && object["kind"] != "Namespace" && !is_the_policy(object));
    objects.sort_by_key(|object| format!("{}{}", object["kind"], object["metadata"]["name"]));
    for object in &mut objects {
        let labels = object.pointer_mut("/metadata/labels").and_then(Value::as_object_mut);
        if labels
            .and_then(|labels| labels.remove("demo.example.com/deletion-protection"))
            .is_some()
        {
            object["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
            object["metadata"]
                .as_object_mut()
                .unwrap()
                .retain(|_, value| *value != json!({}));
        }
        if let Some(Value::Array(variables)) = object.pointer_mut("/spec/template/spec/containers/0/env") {
            variables.sort_by_key(|variable| variable["name"].to_string());
        }
    }
    Ok(objects)
}

pub(crate) async fn kustomize(directory: &Path) -> Result<Vec<Value>> {
    objects(Command::new(Tool::KUSTOMIZE.path().await?).arg("build").arg(directory))
}

pub(crate) async fn helm(namespace: &str, values: &str) -> Result<Vec<Value>> {
    let mut helm = Command::new(Tool::HELM.path().await?);
    helm.env("KUBECONFIG", "/dev/null")
        .arg("template")
        .arg(repository().join("deploy/chart"));
    let mut objects = objects(helm.args(["--no-hooks", "--namespace", namespace, "--set", values]))?;
    for object in &mut objects {
        for path in ["/metadata/labels", "/spec/template/metadata/labels"] {
            if let Some(Value::Object(labels)) = object.pointer_mut(path) {
                labels.retain(|name, _| !RELEASE_LABELS.contains(&name.as_str()));
            }
        }
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.retain(|_, value| *value != json!({}));
    }
    Ok(objects)
}

#[track_caller]
fn assert_same(kustomize: &[Value], helm: &[Value]) {
    for (a, b) in kustomize.iter().zip(helm) {
        assert!(a == b, "kustomize: {a:#}\nhelm: {b:#}");
    }
    assert_eq!(kustomize.len(), helm.len());
}

#[tokio::test]
async fn the_chart_renders_what_kustomize_builds_in_any_namespace() -> Result<()> {
    assert_same(
        &kustomize(&repository().join("deploy/overlays/default")).await?,
        &helm("webapp-operator-system", "image.tag=dev").await?,
    );
    for chosen in COMPONENTS.chunks(1).chain([&COMPONENTS[..]]) {
        let (names, switches): (Vec<_>, Vec<_>) = chosen
            .iter()
            .map(|(name, switch)| (*name, format!(",{switch}")))
            .unzip();
        let built = kustomize(&overlay("team-a", &names)?.path().join("mine")).await?;
        assert_same(
            &built,
            &helm(
                "team-a",
                &format!("image.repository=example.com/mine,image.tag=v1{}", switches.concat()),
            )
            .await?,
        );
        assert!(
            !json!(built).to_string().contains("webapp-operator-system"),
            "{names:?}"
        );
    }
    assert_eq!(
        helm("123", "").await?.last().unwrap()["webhooks"][0]["clientConfig"]["service"]["namespace"],
        "123"
    );
    assert!(
        helm("a", "replicaCount=2")
            .await
            .unwrap_err()
            .to_string()
            .contains("replicaCount")
    );
    Ok(())
}

#[tokio::test]
async fn every_shard_gets_the_image_and_pods_of_its_own() -> Result<()> {
    let cluster = Cluster::start().await?;
    let copy = overlay("team-a", &["high-availability", "sharding"])?;
    let mut render = our_xtask();
    render
        .args(["render", "--image=other:2", "--overlay"])
        .arg(copy.path().join("mine"));
    std::fs::write(copy.path().join("all.yaml"), render.output()?.stdout)?;
    output(
        kubectl(&cluster)
            .await?
            .args(["apply", "-f"])
            .arg(copy.path().join("all.yaml")),
    )?;
    let columns = r"-o=custom-columns=:.spec.containers[0].image,:.metadata.labels.demo\.example\.com/shard";
    eventually(async || {
        let pods = output(
            kubectl(&cluster)
                .await?
                .args(["get", "pods", "-n=team-a", "--no-headers", columns]),
        )?;
        let mut words: Vec<_> = pods.split_whitespace().collect();
        words.sort();
        Ok(anyhow::ensure!(
            words == [&["<none>", "<none>", "a", "a", "b", "b"], &["other:2"; 6][..]].concat(),
            "{pods}"
        ))
    })
    .await
}

#[tokio::test]
async fn each_overlay_installs_and_its_pods_pass_the_restricted_level() -> Result<()> {
    let cluster = Cluster::start().await?;
    for (name, namespace) in [
        ("default", "webapp-operator-system"),
        ("high-availability", "webapp-operator-system"),
        ("single-namespace", "webapps"),
    ] {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"});
        let restricted =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}});
        cluster.sandbox().await?.apply_yaml(&restricted.to_string()).await?;
        let applied = output(
            kubectl(&cluster)
                .await?
                .args(["apply", "-k"])
                .arg(repository().join("deploy/overlays").join(name)),
        )?;
        assert!(!applied.contains("PodSecurity"), "{applied}");
        eventually(async || {
            Ok(anyhow::ensure!(
                output(
                    kubectl(&cluster)
                        .await?
                        .args(["get", "pods", "-o=name", "-n", namespace])
                )?
                .contains("pod/")
            ))
        })
        .await?;
    }
    let may = async |namespace: &str| {
        let question = [
            "auth",
            "can-i",
            "list",
            "deployments",
            "--as=system:serviceaccount:webapps:webapp-operator",
            "-n",
            namespace,
        ];
        anyhow::Ok(output(kubectl(&cluster).await?.args(question)).is_ok())
    };
    assert!(may("webapps").await? && !may("default").await?);
    Ok(())
}
