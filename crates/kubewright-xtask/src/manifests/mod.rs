//! `cargo xtask manifests`.

mod chart;
mod files;
mod kustomize;

use anyhow::{Result, bail};

use self::files::Files;
use crate::project::Project;
use crate::shell::step;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Write nothing: show what would change, and fail if anything would
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(project: &Project, args: &Args) -> Result<()> {
    let description = project.describe()?;
    let mut files = Files::default();
    kustomize::add(&mut files, &description)?;
    chart::add(&mut files, &description, project.package["version"].as_str().unwrap_or("0.0.0"))?;
    files.add("Dockerfile", &include_str!("../../assets/Dockerfile").replace("@OPERATOR@", &project.operator));
    let changes = files.compare(&project.root)?;
    if changes.is_empty() {
        step("The manifests are current");
    } else if args.check {
        changes.iter().for_each(|change| eprint!("{}", change.diff()));
        bail!("the manifests do not match the code; run `cargo xtask manifests`");
    }
    changes.iter().try_for_each(|change| change.apply(&project.root))
}

/// Fails on stale manifests, which would install well and fail later. A new project has none yet, so it gets them.
pub(crate) fn require_current(project: &Project) -> Result<()> {
    run(project, &Args { check: project.root.join("deploy/base").exists() })
}
