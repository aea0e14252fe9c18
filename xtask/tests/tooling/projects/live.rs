//! A cluster in which a project's operator runs its samples, while that project is upgraded.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use kubewright_test::{Cluster, eventually};
use kubewright_tools::Supervised;
use serde_json::{Value, json};
use xtask::checkout::target_directory;

use crate::{get, kubectl, output};

pub(super) struct Live {
    cluster: Cluster,
    operator: Supervised,
    pods: Vec<Value>,
}

/// The operator that the project has last built. It runs from a copy, as the next build replaces the file.
fn last_build(project: &Path, copy: &str) -> Result<PathBuf> {
    let copy = project.with_file_name(copy);
    fs::copy(target_directory().join("debug/my-operator"), &copy)?;
    Ok(copy)
}

async fn run(cluster: &Cluster, project: &Path, line: &str) -> Result<()> {
    let mut kubectl = kubectl(cluster).await?;
    kubectl.current_dir(project).args(line.split(' '));
    eventually(async || output(&mut kubectl).map(drop)).await
}

async fn pods(cluster: &Cluster) -> Result<Vec<Value>> {
    let all = get(cluster, "pods").await?;
    Ok(all["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["metadata"]["uid"].clone())
        .collect())
}

impl Live {
    pub(super) async fn start(project: &Path) -> Result<Self> {
        let cluster = Cluster::start().await?;
        cluster.simulate_pods().await?;
        run(&cluster, project, "apply --server-side -k crds").await?;
        run(&cluster, project, "wait --for=condition=Established crds --all").await?;
        // Today's harness cannot read how an earlier release describes itself, so this one runs as by hand.
        let operator = Supervised::spawn(last_build(project, "old-operator")?, |command| {
            command
                .env("KUBECONFIG", cluster.kubeconfig())
                .args(["--health-probe-bind-address=0", "--metrics-bind-address=0"])
        })?;
        run(&cluster, project, "apply -f deploy/samples").await?;
        run(&cluster, project, "wait --for=condition=Ready --timeout=0 apps --all").await?;
        let pods = pods(&cluster).await?;
        assert!(!pods.is_empty());
        Ok(Self {
            cluster,
            operator,
            pods,
        })
    }

    /// Replaces the old build with the new one.
    pub(super) async fn roll_out(mut self, project: &Path) -> Result<()> {
        let cluster = &self.cluster;
        self.operator.terminate()?;
        eventually(async || Ok(ensure!(self.operator.status()?.is_some()))).await?;
        let new = cluster.launch_program(last_build(project, "new-operator")?);
        let new = new.start().await?;
        let passes = async || new.metric("controller_runtime_reconcile_total", &["success"]).await;
        eventually(async || Ok(ensure!(passes().await? > 0.0))).await?;
        let conditions = get(cluster, "apps").await?["items"][0]["status"]["conditions"].take();
        let mut conditions = conditions.as_array().unwrap().iter();
        assert!(conditions.all(|it| (it["type"] == "Ready") == (it["status"] == "True")));
        assert_eq!(get(cluster, "replicasets").await?["items"].as_array().unwrap().len(), 1);
        assert_eq!(pods(cluster).await?, self.pods);

        // It looks after what it has taken up.
        let patch = json!({"spec": {"image": "web:upgraded"}});
        run(
            cluster,
            project,
            &format!("patch -f deploy/samples --type=merge --patch={patch}"),
        )
        .await?;
        eventually(async || {
            Ok(ensure!(
                get(cluster, "deployments").await?.to_string().contains("web:upgraded")
            ))
        })
        .await
    }
}
