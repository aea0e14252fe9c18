use std::path::Path;
use std::process::Command;

use anyhow::Result;
use kubewright_tools::Tool;
use xtask::checkout::repository;

use crate::output;

#[tokio::test]
async fn the_scripts_pass_shellcheck() -> Result<()> {
    let scripts =
        std::fs::read_dir(repository().join("crates/kubewright-xtask/assets/kind"))?.map(|entry| entry.unwrap().path());
    output(
        Command::new(Tool::SHELLCHECK.path().await?)
            .current_dir(repository())
            .args([".ci/run", "tests/bench/setup"])
            .args(scripts),
    )
    .map(drop)
}

#[tokio::test]
async fn the_workflows_pass_actionlint() -> Result<()> {
    let workflows = std::fs::read_dir(repository().join(".github/workflows"))?.map(|entry| entry.unwrap().path());
    let mut actionlint = Command::new(Tool::ACTIONLINT.path().await?);
    output(
        actionlint
            .arg("-shellcheck")
            .arg(Tool::SHELLCHECK.path().await?)
            .args(workflows),
    )
    .map(drop)
}

pub(crate) async fn zizmor(project: &Path) -> Result<()> {
    let mut zizmor = Command::new(Tool::ZIZMOR.path().await?);
    output(
        zizmor
            .args(["--offline", "--strict-collection"])
            .arg(project.join(".github")),
    )
    .map(drop)
}

#[tokio::test]
async fn the_workflows_pass_zizmor() -> Result<()> {
    zizmor(repository()).await
}
