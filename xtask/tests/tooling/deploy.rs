//! `cargo xtask deploy`, on a control plane whose pods are simulated.

use anyhow::Result;
use kubewright_test::Cluster;
use serde_json::{Value, json};

use crate::manifests::overlay;
use crate::sets::{describe, manifests, project};
use crate::{ARM64, executable, get, kubectl, our_xtask, output};

#[tokio::test(flavor = "multi_thread")]
async fn it_prunes_when_asked_and_refuses_an_image_that_no_node_can_run() -> Result<()> {
    let cluster = Cluster::start().await?;
    if cluster.skips_without_controllers("a rollout") {
        return Ok(());
    }
    cluster.simulate_pods().await?;
    let deploy = |components: &[&str], flags: &[&str]| {
        let copy = overlay("team-a", components)?;
        let mut command = our_xtask();
        command.arg("deploy").arg("--kubeconfig").arg(cluster.kubeconfig());
        let command = command.arg("--overlay").arg(copy.path().join("mine")).args(flags);
        // The simulated kubelet runs on this thread's runtime.
        tokio::task::block_in_place(|| output(command))
    };
    let image = "--image=webapp-operator:for-arm";
    let scratch = tempfile::tempdir()?;
    let mut pack = our_xtask();
    pack.args(["image", "--tag=webapp-operator:for-arm", "--binary"]);
    pack.arg(executable(scratch.path(), ARM64)?);
    output(pack.arg("--output").arg(scratch.path().join("image.tar")))?;
    let labels = json!({"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "intel", "labels": labels}});
    cluster.sandbox().await?.apply_yaml(&node.to_string()).await?;
    let refusal = deploy(&[], &[image]).unwrap_err().to_string();
    assert!(
        refusal.contains("is for linux/arm64, and the nodes are linux/amd64"),
        "{refusal}"
    );
    assert!(get(&cluster, "namespace/team-a").await.is_err());

    deploy(&["high-availability", "network-policy"], &[image, "--any-platform"])?;
    let report = deploy(&[], &[image, "--any-platform"])?;
    assert!(
        report.contains("PodDisruptionBudget webapp-operator is no longer"),
        "{report}"
    );
    get(&cluster, "-n=team-a pdb/webapp-operator").await?;
    // Later releases prune by this list, so its name and its form can never change.
    let inventory = get(&cluster, "-n=team-a configmap/webapp-operator-inventory").await?;
    let listed: Vec<Value> = serde_json::from_str(inventory["data"]["objects"].as_str().unwrap())?;
    let metadata = json!({"name": "webapp-operator", "namespace": "team-a"});
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata});
    assert!(listed.contains(&budget), "{listed:?}");
    // What someone has made again under the same name is theirs.
    let mut theirs = get(&cluster, "-n=team-a networkpolicy/webapp-operator").await?;
    theirs["metadata"] = metadata;
    let file = scratch.path().join("theirs.json");
    std::fs::write(&file, theirs.to_string())?;
    output(kubectl(&cluster).await?.args(["replace", "--force", "-f"]).arg(file))?;
    let refusal = deploy(&[], &[image, "--any-platform", "--prune"])
        .unwrap_err()
        .to_string();
    assert!(
        refusal.contains("would delete 1 object (1 PodDisruptionBudget)"),
        "{refusal}"
    );
    deploy(&[], &[image, "--any-platform", "--prune", "--context=kubewright-local"])?;
    assert!(get(&cluster, "-n=team-a pdb/webapp-operator").await.is_err());
    get(
        &cluster,
        "-n=team-a networkpolicy/webapp-operator crd/webapps.demo.example.com",
    )
    .await
    .map(drop)
}

/// A CRD as its author wrote it. The server stores `nullable: false` and `10.0` in another form.
fn database_crd(fields: &str) -> String {
    format!(
        "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: databases.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {{kind: Database, plural: databases}}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {{type: object, nullable: false, properties: {{{fields}}}}}
"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn it_refuses_a_crd_that_breaks_the_live_one_until_the_break_is_accepted() -> Result<()> {
    let cluster = Cluster::start().await?;
    if cluster.skips_without_controllers("a rollout") {
        return Ok(());
    }
    cluster.simulate_pods().await?;
    let project = project(
        "",
        &[("deploy/overlays/default/kustomization.yaml", "resources: [../../base]")],
    )?;
    let root = project.path();
    let deploy = |fields: &str| {
        let text = database_crd(fields);
        let crds = kubewright_crd::crds(text.as_bytes()).unwrap();
        describe(
            root,
            json!({"crds": crds, "crd_texts": {"databases.example.com": text}}),
        )?;
        let mut command = our_xtask();
        command.current_dir(root).env_remove("CARGO_TARGET_DIR");
        command
            .args(["deploy", "--any-platform", "--kubeconfig"])
            .arg(cluster.kubeconfig());
        tokio::task::block_in_place(|| manifests(root, &[]).and_then(|_| output(&mut command)))
    };
    let live = async || get(&cluster, "crd/databases.example.com").await;
    let size = "size: {type: number, maximum: 10.0}";
    deploy(&format!("{size}, backup: {{type: string}}"))?;
    deploy(&format!("{size}, backup: {{type: string}}, added: {{type: string}}"))?;
    let before = live().await?;
    assert_eq!(before["metadata"]["labels"]["example.com/deletion-protection"], "true");

    let mut lines = Vec::new();
    for (fields, broken) in [
        (
            format!("{size}, backup: {{type: integer}}, added: {{type: string}}"),
            "spec.backup",
        ),
        (
            "size: {type: number, maximum: 5}, backup: {type: string}, added: {type: string}".to_owned(),
            "spec.size",
        ),
        (format!("{size}, added: {{type: string}}"), "spec.backup"),
    ] {
        let refusal = deploy(&fields).unwrap_err().to_string();
        lines = Vec::from_iter(
            refusal
                .lines()
                .filter(|it| it.starts_with("error: databases"))
                .map(str::to_owned),
        );
        assert!(lines.len() == 1 && lines[0].contains(broken), "{refusal}");
        assert!(refusal.contains("nothing was deployed"), "{refusal}");
        assert_eq!(live().await?["spec"], before["spec"]);
    }
    std::fs::write(root.join("deploy/accepted-breaks.txt"), &lines[0])?;
    assert!(deploy(size).unwrap_err().to_string().contains("spec.added"));
    deploy(&format!("{size}, added: {{type: string}}"))?;
    assert!(!live().await?["spec"].to_string().contains("backup"));
    Ok(())
}
