//! The operator as a git revision has it, and as it is now.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use kubewright_internal::description::Description;
use serde_json::Value;

use crate::project::Project;
use crate::shell::{Run, step};
use crate::sources;

pub(super) struct Build {
    pub(super) executable: PathBuf,
    pub(super) description: Description,
    pub(super) samples: Vec<Value>,
}

/// The revision's, and the present one.
pub(super) fn both(project: &Project, revision: &str) -> Result<(Build, Build)> {
    let directory = project.target.join("compare");
    let earlier = check_out(project, revision, &directory.join("source"))?;
    step(format!("Building the operator of {revision}"));
    let old = build_apart(&earlier, &project.target, &directory).and_then(|it| Build::of(&earlier, it));
    // This also puts the present executable back in its usual place, so it comes even after a failure.
    step("Building the operator as it is now");
    let new = Build::of(project, project.build()?)?;
    Ok((
        old.with_context(|| format!("cannot use the operator of {revision}"))?,
        new,
    ))
}

impl Build {
    fn of(project: &Project, executable: PathBuf) -> Result<Self> {
        let directory = project.root.join("deploy/samples");
        let mut samples = Vec::new();
        if directory.is_dir() {
            for path in sources::manifests(&directory)? {
                let objects = kubewright_crd::documents(&sources::read(&path)?);
                samples.extend(objects.map_err(|problem| anyhow::anyhow!("{}: {problem}", path.display()))?);
            }
        }
        Ok(Self {
            description: project.description_of(&executable)?,
            executable,
            samples,
        })
    }
}

/// With an index of its own, git leaves the repository alone, and rewrites only the files that differ from the last time.
fn check_out(project: &Project, revision: &str, directory: &Path) -> Result<Project> {
    let ask = |arguments: &[&str]| project.git(&[&["rev-parse"], arguments].concat());
    let repository = ask(&["--absolute-git-dir"]).context("the project is in no git repository")?;
    let commit = ask(&["--verify", "--end-of-options", &format!("{revision}^{{commit}}")]).with_context(|| {
        format!("git knows no commit `{revision}`; name a tag, a branch or a commit that has been fetched")
    })?;
    fs::create_dir_all(directory)?;
    Command::new("git")
        .current_dir(directory)
        .env("GIT_DIR", repository)
        .env("GIT_WORK_TREE", directory)
        .env("GIT_INDEX_FILE", directory.join(".index"))
        .args([
            "read-tree",
            "--reset",
            "-u",
            "--no-sparse-checkout",
            "--no-recurse-submodules",
            &commit,
        ])
        .read()?;
    let root = directory.join(ask(&["--show-prefix"]).unwrap_or_default());
    // Cargo would go on upwards, and find the present project.
    anyhow::ensure!(
        root.join("Cargo.toml").exists(),
        "{revision} does not have this project yet"
    );
    Project::at(&root).with_context(|| format!("cannot read the project as {revision} has it"))
}

/// Shares the dependencies in `target`, and returns a copy of the executable in `directory`.
fn build_apart(earlier: &Project, target: &Path, directory: &Path) -> Result<PathBuf> {
    let mut build = earlier.cargo();
    build.args(["build", "--workspace", "--target-dir"]).arg(target);
    // Cargo knows a package by its path within the workspace, so it would take one checkout's build for the other's.
    // Another profile keeps them apart.
    for package in earlier.all_packages()? {
        if package.source.is_none()
            && fs::canonicalize(&package.manifest_path)?.starts_with(fs::canonicalize(directory)?)
        {
            for setting in ["codegen-units=251", "debug=false"] {
                build.arg(format!("--config=profile.dev.package.{}.{setting}", package.name));
            }
        }
    }
    let copy = directory.join(&earlier.operator);
    fs::copy(earlier.executable(&mut build)?, &copy)?;
    Ok(copy)
}
