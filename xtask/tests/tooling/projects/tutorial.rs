//! `docs/tutorial.md`, followed step by step.

use std::fs;

use anyhow::{Context, Result};
use xtask::checkout::{cargo, repository};

use super::project::Project;
use crate::{edit, output};

/// These need a person, or Docker, or are how the project was made.
const SKIPPED: [&str; 5] = [
    "cargo generate",
    "cd ",
    "cargo xtask dev",
    "kubectl ",
    "cargo xtask e2e",
];

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn every_step_works_and_the_tests_pass() -> Result<()> {
    let page = fs::read_to_string(repository().join("docs/tutorial.md"))?;
    assert!(page.contains("--name cron-operator -d group=batch.example.com -d kind=CronJob\n"));
    let project = Project::generate("cron-operator", &["group=batch.example.com", "kind=CronJob"]).await?;

    let mut file = project.to_owned();
    let mut printed = String::new();
    for pair in page.split("```").collect::<Vec<_>>().chunks_exact(2) {
        if let Some(path) = pair[0]
            .trim_end()
            .strip_suffix("`:")
            .and_then(|prose| prose.rsplit('`').next())
        {
            file = project.join(path);
        }
        match pair[1].split_once('\n').context("a block has no lines")? {
            ("sh", lines) => {
                for line in lines
                    .lines()
                    .filter(|line| !SKIPPED.iter().any(|start| line.starts_with(start)))
                {
                    printed += &output(cargo(&project).args(line.split(' ').skip(1))).context(line.to_owned())?;
                }
            }
            ("diff", lines) => {
                let without = |sign| -> String {
                    lines
                        .split_inclusive('\n')
                        .filter(|line| !line.starts_with(sign))
                        .map(|line| &line[1..])
                        .collect()
                };
                edit(&file, &without('+'), &without('-'))?;
            }
            (_, text) => fs::write(&file, text)?,
        }
    }
    assert!(
        printed.contains("no_crash_or_lost_request_loses_a_job_or_runs_it_twice ... ok"),
        "{printed}"
    );
    Ok(())
}
