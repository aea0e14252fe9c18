//! `cargo xtask` in this repository: the standard commands, and some of its own.

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use crate::checkout::{cargo, repository, run, target_directory};

#[derive(clap::Subcommand)]
enum Chore {
    /// Generate an operator, and watch it reconcile a sample on a local control plane
    #[command(after_help = "Example: cargo xtask demo ../my-operator")]
    Demo {
        /// Where to put the project, which is named after it. The default is a temporary directory
        directory: Option<PathBuf>,
    },
    /// Rewrite the template's derived files: its lock file, its copies of the scaffolds, and its upgrade record
    #[command(after_help = "Example: cargo xtask sync-template")]
    SyncTemplate,
    /// Build the manual as a web site with search, in target/manual
    #[command(after_help = "Example: cargo xtask site")]
    Site,
    /// Measure the reference operator beside its peers, print the ratios and draw the chart
    #[command(
        after_help = "It takes about two hours, and needs a quiet machine.\n\nExample: cargo xtask bench small --runs 1"
    )]
    Bench(crate::bench::Args),
    /// Keep three operators busy through crashes and changes of leader, and check their memory, objects and data
    #[command(after_help = "Example: cargo xtask churn --minutes 60")]
    Churn {
        /// How long to go on
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..))]
        minutes: u16,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    kubewright_xtask::main_with(async |chore| match chore {
        Chore::Demo { directory } => crate::demo::run(directory),
        Chore::Bench(args) => crate::bench::run(&args),
        Chore::Churn { minutes } => churn(minutes),
        Chore::Site => crate::site::build().await.map(drop),
        Chore::SyncTemplate => crate::template::sync(false),
    })
}

fn churn(minutes: u16) -> anyhow::Result<()> {
    let programs = [
        "--bin=churn",
        "--bin=webapp-operator",
        "--example=cache",
        "--example=postgres",
    ];
    run(cargo(repository())
        .args(["build", "--workspace", "--all-features"])
        .args(programs))?;
    run(Command::new(target_directory().join("debug/churn")).arg(minutes.to_string()))
}
