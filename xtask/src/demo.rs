//! `cargo xtask demo`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubewright_test::Cluster;
use kubewright_tools::Tool;

use crate::template::{self, cargo, run as check};

/// Generates a project in `directory`, or in a temporary one, and shows it at work.
pub async fn run(directory: Option<PathBuf>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let project = std::path::absolute(directory.clone().unwrap_or_else(|| scratch.path().join("my-operator")))?;
    let name = project
        .file_name()
        .and_then(|name| name.to_str())
        .context("give a directory that ends in the project's name")?;
    let parent = project.parent().context("give a directory that has a parent")?;
    // Only an empty directory can be removed.
    ensure!(
        !project.exists() || std::fs::remove_dir(&project).is_ok(),
        "{} is not empty; give a new directory",
        project.display()
    );
    std::fs::create_dir_all(parent)?;

    eprintln!("==> Generating {}", project.display());
    let project = template::generate(parent, name, &["kind=WebSite"])?;
    let name = project.file_name().unwrap_or_default().display().to_string();
    eprintln!("==> Building it, and writing its manifests");
    check(cargo(&project).args(["xtask", "manifests"]))?;
    eprintln!("==> Starting etcd, kube-apiserver and kube-controller-manager on loopback");
    let (cluster, kubectl) = tokio::try_join!(Cluster::start(), Tool::KUBECTL.path())?;
    cluster.simulate_pods().await?;
    eprintln!("==> Running {name} as its generated ServiceAccount");
    let mut operator = cluster.launch_program(template::target_directory().join("debug").join(name)).start().await?;
    for line in [
        "apply --filename deploy/samples",
        "wait websites --all --for=condition=Ready --timeout=90s",
        "get websites,deployments,pods",
    ] {
        println!("\n$ kubectl {line}");
        let mut kubectl = Command::new(&kubectl);
        kubectl
            .env("KUBECONFIG", cluster.kubeconfig())
            .env("KUBECACHEDIR", scratch.path())
            .env("NO_PROXY", "127.0.0.1");
        check(kubectl.current_dir(&project).args(line.split(' ')))?;
    }
    operator.stop().await?;
    println!("\nThe API server, the webhooks and the reconciler were real. The pods were simulated: no container ran.");
    match directory {
        Some(_) => println!("Next, in {}: cargo xtask dev", project.display()),
        None => println!("To keep the project, give a directory: cargo xtask demo ../my-operator"),
    }
    Ok(())
}
