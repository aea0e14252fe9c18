//! `cargo xtask deploy`, on a control plane whose pods are simulated.

use anyhow::Result;
use kubewright_test::Cluster;
use serde_json::{Value, json};

use crate::manifests::overlay;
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
    deploy(&[], &[image, "--any-platform", "--prune"])?;
    assert!(get(&cluster, "-n=team-a pdb/webapp-operator").await.is_err());
    get(
        &cluster,
        "-n=team-a networkpolicy/webapp-operator crd/webapps.demo.example.com",
    )
    .await
    .map(drop)
}
