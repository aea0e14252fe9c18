//! `cargo xtask demo`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use kubewright_test::Cluster;
use kubewright_tools::Tool;

use crate::checkout::{run as check, target_directory};
use crate::template;

/// Generates a project in `directory`, or in a temporary one, and shows it at work.
pub async fn run(directory: Option<PathBuf>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let project = std::path::absolute(directory.clone().unwrap_or_else(|| scratch.path().join("my-operator")))?;
    let name = project
        .file_name()
        .and_then(|name| name.to_str())
        .context("give a directory that ends in the project's name")?;
    let parent = project.parent().context("give a directory that has a parent")?;

    eprintln!("==> Generating {}", project.display());
    let project = template::render(parent, name)?;
    // cargo-generate makes a project a repository too. The demo needs none, so it goes on without git.
    let _ = Command::new("git")
        .current_dir(&project)
        .args(["init", "--quiet"])
        .status();
    let name = project.file_name().unwrap_or_default().display().to_string();
    eprintln!("==> Building it, and writing its manifests");
    // This program has the same commands as the project's own xtask, which therefore need not be built.
    let mut xtask = Command::new(std::env::current_exe()?);
    check(
        xtask
            .arg("manifests")
            .current_dir(&project)
            .env("CARGO_TARGET_DIR", target_directory()),
    )?;
    eprintln!("==> Starting etcd, kube-apiserver and kube-controller-manager on loopback");
    let (cluster, kubectl) = tokio::try_join!(Cluster::start(), Tool::KUBECTL.path())?;
    cluster.simulate_pods().await?;
    eprintln!("==> Running {name} as its generated ServiceAccount");
    let mut operator = cluster
        .launch_program(target_directory().join("debug").join(name))
        .start()
        .await?;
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
