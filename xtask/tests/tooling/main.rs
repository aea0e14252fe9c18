//! The template, and what the xtask commands write.

#![allow(
    clippy::unit_arg,
    reason = "`Ok(ensure!(..))` is the shortest check for `eventually`"
)]

mod crds;
mod doctor;
mod image;
mod linters;
mod manifests;
mod messages;
mod packages;
mod projects;
mod sets;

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
    let mut command = xtask::checkout::cargo(directory);
    command.args(["run", "--quiet", "--package=xtask", "--"]);
    command
}

/// This repository's own xtask, which has been built already.
fn our_xtask() -> Command {
    Command::new(env!("CARGO_BIN_EXE_xtask"))
}

fn edit(path: &Path, from: &str, to: &str) -> Result<()> {
    let text = std::fs::read_to_string(path)?;
    ensure!(text.contains(from), "{} has no {from:?}", path.display());
    Ok(std::fs::write(path, text.replace(from, to))?)
}

fn git(directory: &Path, line: &str) -> Result<String> {
    let author = ["-c", "user.name=a", "-c", "user.email=a@example.com"];
    output(
        Command::new("git")
            .current_dir(directory)
            .args(author)
            .args(line.split(' ')),
    )
}

fn commit(directory: &Path) -> Result<()> {
    git(directory, "add --all")?;
    git(directory, "commit --quiet --allow-empty --message=a").map(drop)
}

async fn kubectl(cluster: &Cluster) -> Result<Command> {
    let mut command = Command::new(Tool::KUBECTL.path().await?);
    command
        .env("KUBECONFIG", cluster.kubeconfig())
        .env("KUBECACHEDIR", cluster.kubeconfig().with_file_name("cache"));
    Ok(command)
}
