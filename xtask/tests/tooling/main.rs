//! The template, and what the xtask commands write.

#![allow(
    clippy::unit_arg,
    reason = "`Ok(ensure!(..))` is the shortest check for `eventually`"
)]

mod alerts;
mod bundle;
mod changelog;
mod chart;
mod crds;
mod dashboard;
mod deploy;
mod dev;
mod doctor;
mod gitops;
mod image;
mod linters;
mod manifests;
mod manual;
mod messages;
mod packages;
mod preview;
mod projects;
mod references;
mod registry;
mod removal;
mod sets;
mod shipped;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubewright_test::Cluster;
use kubewright_tools::Tool;
use serde_json::Value;
use xtask::checkout::repository;

/// The commits of 0.1.0 and 0.2.0.
const FIRST_RELEASE: &str = "99089d0";
const SECOND_RELEASE: &str = "d2250fd";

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
    command.args(["--quiet", "xtask"]);
    command
}

/// This repository's own xtask, which has been built already.
fn our_xtask() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
    command.current_dir(repository());
    command
}

/// The kubeconfig that `cargo xtask dev` has named in its output.
fn printed_kubeconfig(printed: &str) -> Result<String> {
    let (_, rest) = printed.split_once("export KUBECONFIG='").context(printed.to_owned())?;
    Ok(rest.split_once('\'').context("the line is not whole")?.0.to_owned())
}

fn free_address() -> Result<String> {
    Ok(std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string())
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

/// What kubectl prints as JSON.
async fn get(cluster: &Cluster, line: &str) -> Result<Value> {
    let mut command = kubectl(cluster).await?;
    Ok(serde_json::from_str(&output(
        command.args(["get", "-o=json"]).args(line.split(' ')),
    )?)?)
}

fn release(commit: &str) -> Result<tempfile::TempDir> {
    let release = tempfile::tempdir()?;
    output(
        Command::new("git")
            .args(["clone", "--quiet"])
            .arg(repository())
            .arg(release.path()),
    )?;
    git(release.path(), &format!("checkout --quiet {commit}"))
        .context("this clone lacks an earlier release; run `git fetch --unshallow`")?;
    Ok(release)
}

/// The head of a static executable for this ELF machine number, which is all that packing looks at.
fn executable(directory: &Path, machine: u8) -> Result<PathBuf> {
    let mut head = [0; 64];
    head[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    (head[16], head[18], head[20], head[52], head[54], head[58]) = (2, machine, 1, 64, 56, 64);
    let path = directory.join(format!("for-{machine}"));
    std::fs::write(&path, head)?;
    Ok(path)
}

const AMD64: u8 = 62;
const ARM64: u8 = 183;
