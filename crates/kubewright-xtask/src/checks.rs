//! `cargo xtask test`.

use std::process::Command;

use anyhow::{Context, Result};

use crate::project::Project;
use crate::shell::{Run, print, step};
use crate::{manifests, rights};

/// One choice of packages and features for every step, so that they share a build.
pub(crate) const EVERYTHING: [&str; 2] = ["--workspace", "--all-features"];

#[derive(clap::Args)]
pub(crate) struct TestArgs {
    /// Run only the tests whose names contain this, and no other checks
    filter: Option<String>,
    /// Run only rustfmt, clippy and the quick tests, which `workspace.metadata.kubewright.quick` in Cargo.toml chooses
    #[arg(long)]
    quick: bool,
}

pub(crate) async fn run(project: &Project, args: &TestArgs) -> Result<()> {
    let with_lints = args.filter.is_none();
    let is_complete = with_lints && !args.quick;
    if with_lints {
        step("Formatting");
        project
            .cargo()
            .args(["fmt", "--check"])
            .run()
            .context("run `cargo fmt`")?;
    }
    if is_complete {
        step("Manifests");
        manifests::require_current(project).await?;
    }
    if with_lints {
        step("Clippy");
        project
            .cargo()
            .arg("clippy")
            .args(EVERYTHING)
            .args(["--all-targets", "--", "--deny=warnings"])
            .run()?;
    }
    if is_complete {
        step("Documentation");
        let flags = format!("{} --deny=warnings", std::env::var("RUSTDOCFLAGS").unwrap_or_default());
        project
            .cargo()
            .env("RUSTDOCFLAGS", flags)
            .args(["doc", "--no-deps"])
            .args(EVERYTHING)
            .run()?;
    }
    step("Tests");
    let used = tempfile::tempdir()?;
    tests(project, args)
        .env(kubewright_install::USAGE_VARIABLE, used.path())
        .run()?;
    if is_complete {
        step("Permissions");
        print(rights::report(&project.describe()?, used.path()))?;
    }
    Ok(())
}

fn tests(project: &Project, args: &TestArgs) -> Command {
    let mut command = project.cargo();
    command.args(["test", "--no-fail-fast"]).args(EVERYTHING);
    if args.quick {
        let quick = &project.quick;
        match &quick.targets {
            Some(targets) => command
                .arg("--lib")
                .args(targets.iter().map(|name| format!("--test={name}"))),
            None => command.arg("--tests"),
        };
        command
            .arg("--")
            .args(quick.skip.iter().map(|name| format!("--skip={name}")));
    } else {
        command.arg("--");
    }
    command.args(&args.filter);
    command
}
