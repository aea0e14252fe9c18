//! The template, and what the xtask commands write.

#![allow(clippy::unit_arg, reason = "`Ok(ensure!(..))` is the shortest check for `eventually`")]

mod crds;
mod doctor;
mod grow;
mod image;
mod linters;
mod manifests;
mod template;
mod tutorial;
mod upgrade;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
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

fn edit(path: &Path, from: &str, to: &str) -> Result<()> {
    let text = std::fs::read_to_string(path)?;
    ensure!(text.contains(from), "{} has no {from:?}", path.display());
    Ok(std::fs::write(path, text.replace(from, to))?)
}

fn git(directory: &Path, line: &str) -> Result<String> {
    let author = ["-c", "user.name=a", "-c", "user.email=a@example.com"];
    output(Command::new("git").current_dir(directory).args(author).args(line.split(' ')))
}

fn commit(directory: &Path) -> Result<()> {
    git(directory, "add --all")?;
    git(directory, "commit --quiet --allow-empty --message=a").map(drop)
}

/// Runs an xtask command in a project.
fn run(project: &Path, line: &str) -> Result<String> {
    output(xtask(project).args(line.split(' '))).with_context(|| format!("cargo xtask {line}"))
}

/// Asserts that an xtask command fails with this in its message, and changes nothing.
fn refuses(project: &Path, line: &str, expected: &str) -> Result<()> {
    let before = git(project, "status --porcelain")?;
    let message = format!("{:#}", run(project, line).err().with_context(|| format!("{line} succeeds"))?);
    ensure!(message.contains(expected), "{message}");
    Ok(ensure!(git(project, "status --porcelain")? == before, "{line} changed something"))
}

async fn kubectl(cluster: &Cluster) -> Result<Command> {
    let mut command = Command::new(Tool::KUBECTL.path().await?);
    command.env("KUBECONFIG", cluster.kubeconfig()).env("KUBECACHEDIR", cluster.kubeconfig().with_file_name("cache"));
    Ok(command)
}

/// Projects that share a build directory overwrite each other's `xtask`, so they take turns.
static BUILD_DIRECTORY: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
