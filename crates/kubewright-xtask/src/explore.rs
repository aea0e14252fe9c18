//! `cargo xtask explore`.

use std::num::NonZeroU32;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kubewright_install::explore::{COUNTS, SECONDS, SEED};

use crate::checks::EVERYTHING;
use crate::project::Project;
use crate::shell::{Run, print, step};

#[derive(clap::Args)]
pub(crate) struct ExploreArgs {
    /// Run the tests whose names contain this
    #[arg(default_value = "explore_")]
    filter: String,
    /// How long to explore, shared out among the tests. The build and each test's start come on top
    #[arg(long, value_name = "N", default_value = "5")]
    minutes: NonZeroU32,
    /// The first seed. The default is a random one
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
}

pub(crate) fn run(project: &Project, args: &ExploreArgs) -> Result<()> {
    step("Building the tests");
    tests(project).arg("--no-run").run()?;
    let listed = tests(project).args(["--", "--list", &args.filter]).read()?;
    let count = listed.lines().filter(|line| line.ends_with(": test")).count() as u64;
    ensure!(
        count > 0,
        "no test has `{}` in its name; give that to the tests that run `Explore`",
        args.filter
    );
    let seed = args.seed.unwrap_or_else(|| fastrand::u32(..).into());
    let seconds = (u64::from(args.minutes.get()) * 60).div_ceil(count);
    step(format_args!(
        "Exploring from seed {seed}, for {seconds} s in each of {count} tests"
    ));

    let counts = tempfile::NamedTempFile::new()?;
    let explored = tests(project)
        .args(["--no-fail-fast", "--quiet", "--", "--test-threads=1", &args.filter])
        .env(SEED, seed.to_string())
        .env(SECONDS, seconds.to_string())
        .env(COUNTS, counts.path())
        .run();
    let counts = std::fs::read_to_string(counts.path())?;
    let passed: u64 = counts.lines().filter_map(|line| line.parse::<u64>().ok()).sum();
    print(format_args!("{passed} histories passed, from seed {seed}.\n"))?;
    explored.context("an exploration failed, and its output above says how")?;
    ensure!(
        passed > 0,
        "none of those tests calls `Explore::run`; name one that does"
    );
    Ok(())
}

fn tests(project: &Project) -> Command {
    let mut command = project.cargo();
    // A benchmark may have a harness of its own, which refuses the flags of tests.
    command.args(["test", "--tests", "--examples"]).args(EVERYTHING);
    command
}
