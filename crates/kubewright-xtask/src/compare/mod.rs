//! `cargo xtask compare`: what an upgrade from a git revision would do.
//!
//! `builds` makes both executables, `rehearsal` runs one after the other on a local control plane, and `findings` judges
//! what that changed. The new one really runs, since `plan` has to skip any controller that has a cleanup.

mod builds;
mod findings;
mod leftovers;
mod rehearsal;

use std::process::ExitCode;

use anyhow::Result;

use self::findings::Sort;
use crate::project::Project;
use crate::session::Timeout;
use crate::shell::print;

#[derive(clap::Args)]
pub(crate) struct CompareArgs {
    /// The release to upgrade from: a tag, a branch or a commit
    revision: String,
    /// What is meant to happen. It is still listed
    #[arg(long, value_delimiter = ',', value_name = "WHAT")]
    allow: Vec<Allowed>,
    /// How long each build gets to make the samples ready
    #[arg(long, default_value = "60s")]
    timeout: Timeout,
    /// Flags for both operators
    #[arg(last = true)]
    flags: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Allowed {
    Restarts,
    Pruning,
    Stranding,
}

impl CompareArgs {
    fn allows(&self, sort: Sort) -> bool {
        match sort {
            Sort::Restart => self.allow.contains(&Allowed::Restarts),
            Sort::Pruned => self.allow.contains(&Allowed::Pruning),
            Sort::Stranded => self.allow.contains(&Allowed::Stranding),
            Sort::Broken => false,
            // No release can teach the one before it what it adds.
            Sort::Rollback => true,
        }
    }
}

pub(crate) async fn run(args: &CompareArgs) -> ExitCode {
    match compare(args).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(2)
        }
    }
}

async fn compare(args: &CompareArgs) -> Result<bool> {
    let (old, new) = builds::both(&Project::find()?, &args.revision)?;
    let (before, after) = rehearsal::run(&old, &new, &args.flags, args.timeout).await?;
    let mut found = findings::between_descriptions(&old.description, &new.description);
    found.extend(findings::between_clusters(&before, &after, &new.description));
    print(findings::report(&args.revision, &found))?;
    Ok(found.iter().all(|finding| args.allows(finding.sort)))
}
