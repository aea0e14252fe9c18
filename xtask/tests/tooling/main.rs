//! The template, and what the xtask commands write.

#![allow(clippy::unit_arg, reason = "`Ok(ensure!(..))` is the shortest check for `eventually`")]

mod image;
mod linters;
mod manifests;
mod template;

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use kubewright_test::Cluster;
use kubewright_tools::Tool;

/// Standard output and standard error, as the result or as the error.
fn output(command: &mut Command) -> Result<String> {
    let output = command.stdin(std::process::Stdio::null()).output()?;
    let text = String::from_utf8([output.stdout, output.stderr].concat())?;
    ensure!(output.status.success(), "{text}");
    Ok(text)
}

/// `cargo xtask` in a project, with our build directory.
fn xtask(directory: &Path) -> Command {
    let mut command = xtask::template::cargo(directory);
    command.args(["run", "--quiet", "--package=xtask", "--"]);
    command
}

async fn kubectl(cluster: &Cluster) -> Result<Command> {
    let mut command = Command::new(Tool::KUBECTL.path().await?);
    command.env("KUBECONFIG", cluster.kubeconfig()).env("KUBECACHEDIR", cluster.kubeconfig().with_file_name("cache"));
    Ok(command)
}

/// Projects that share a build directory overwrite each other's `xtask`, so they take turns.
static BUILD_DIRECTORY: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
