//! `cargo xtask test`.

use anyhow::{Context, Result};

use crate::project::Project;
use crate::shell::{Run, print, step};
use crate::{manifests, rights};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the tests whose names contain this, and no other checks
    filter: Option<String>,
}

pub(crate) fn run(project: &Project, args: &Args) -> Result<()> {
    let everything = ["--workspace", "--all-features"];
    if args.filter.is_none() {
        step("Formatting");
        project.cargo().args(["fmt", "--check"]).run().context("run `cargo fmt`")?;
        step("Manifests");
        manifests::require_current(project)?;
        step("Clippy");
        project.cargo().arg("clippy").args(everything).args(["--all-targets", "--", "--deny=warnings"]).run()?;
        step("Documentation");
        let flags = format!("{} --deny=warnings", std::env::var("RUSTDOCFLAGS").unwrap_or_default());
        project.cargo().env("RUSTDOCFLAGS", flags).args(["doc", "--no-deps"]).args(everything).run()?;
    }
    step("Tests");
    let (used, mut tests) = (tempfile::tempdir()?, project.cargo());
    tests.env(kubewright_install::USAGE_VARIABLE, used.path());
    tests.args(["test", "--no-fail-fast"]).args(everything).arg("--").args(&args.filter).run()?;
    if args.filter.is_none() {
        step("Permissions");
        print(rights::report(&project.describe()?, used.path()))?;
    }
    Ok(())
}
