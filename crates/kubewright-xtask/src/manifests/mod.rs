//! `cargo xtask manifests`.

mod api;
mod argocd;
mod chart;
mod files;
mod kustomize;
mod render;
mod shipped;

use anyhow::{Result, bail, ensure};

use self::files::Files;
use crate::change::{self, Change};
use crate::on_demand::Feature;
use crate::package::Package;
use crate::project::Project;
use crate::shell::step;
use crate::{changelog, upgrade};

#[derive(clap::Args)]
pub(crate) struct ManifestsArgs {
    /// Write nothing: show what would change, and fail if anything would
    #[arg(long)]
    check: bool,
    /// Drop the controllers, cleanups and kinds that the code no longer has from deploy/shipped-kinds.txt. Use it once no cluster has them
    #[arg(long, conflicts_with = "check")]
    forget: bool,
}

pub(crate) struct Plan {
    changes: Vec<Change>,
    /// What is wrong with the samples. It holds up no file, as an author changes the type first.
    problems: Vec<String>,
}

impl Plan {
    pub(crate) fn checked(self) -> Result<Vec<Change>> {
        ensure!(
            self.problems.is_empty(),
            "the samples do not fit the CRDs:\n{}",
            self.problems.join("\n")
        );
        Ok(self.changes)
    }
}

pub(crate) fn plan(project: &Project) -> Result<Plan> {
    plan_with(project, false)
}

fn plan_with(project: &Project, forgets: bool) -> Result<Plan> {
    let description = project.describe()?;
    let mut files = Files::default();
    let problems = api::add(&mut files, &description, &project.root)?;
    let manual = link_to_manual(project);
    kustomize::add(&mut files, &description, &manual)?;
    shipped::add(&mut files, &description, &project.root, forgets)?;
    chart::add(
        &mut files,
        &description,
        &project.package.version.to_string(),
        &Package::read(&project.root)?,
        &manual,
    )?;
    argocd::add(&mut files, &description)?;
    files.add(
        "Dockerfile",
        &include_str!("../../assets/Dockerfile").replace("@OPERATOR@", &project.operator),
    );
    files.add("AGENTS.md", &guide_for_agents(project));
    Ok(Plan {
        changes: files.compare(&project.root)?,
        problems,
    })
}

const VENDORED_MANUAL: &str = "vendor/kubewright/docs";

/// A URL if the operator's crate names its repository, and otherwise a path in that.
fn link_to_manual(project: &Project) -> String {
    if !project.root.join(VENDORED_MANUAL).is_dir() {
        return "docs".to_owned();
    }
    match project.package.repository.as_deref() {
        Some(url) => format!(
            "{}/blob/HEAD/{VENDORED_MANUAL}",
            url.trim_end_matches('/').trim_end_matches(".git")
        ),
        None => VENDORED_MANUAL.to_owned(),
    }
}

fn guide_for_agents(project: &Project) -> String {
    let manual = if project.root.join(VENDORED_MANUAL).is_dir() {
        "`vendor/kubewright/docs/`"
    } else {
        "`docs/` of Kubewright's repository"
    };
    include_str!("../../assets/agents.md").replace("@MANUAL@", manual)
}

pub(crate) async fn run(project: &Project, args: &ManifestsArgs) -> Result<()> {
    let generated = generate(project, args).await;
    if generated.as_ref().is_err_and(|error| error.is::<Feature>()) {
        return generated;
    }
    // They come last, and also after a failure, since one of them may be why the operator does not build.
    changelog::show_pending_steps(project)?;
    generated
}

async fn generate(project: &Project, args: &ManifestsArgs) -> Result<()> {
    if !args.check {
        upgrade::set_aside::put_back(project)?;
    }
    // The operator embeds these, so they come before it is built.
    settle(project, args, &render::changes(project).await?)?;
    let plan = plan_with(project, args.forget)?;
    if plan.changes.is_empty() {
        step("The manifests are current");
    }
    settle(project, args, &plan.changes)?;
    plan.checked().map(drop)
}

/// Makes the changes, or with `--check`, shows them and fails.
fn settle(project: &Project, args: &ManifestsArgs, changes: &[Change]) -> Result<()> {
    if args.check && !changes.is_empty() {
        for change in changes {
            eprint!("{}", change.diff());
        }
        bail!("the manifests do not match the code; run `cargo xtask manifests`");
    }
    change::apply(&project.root, changes)?;
    changes.iter().for_each(Change::announce);
    Ok(())
}

/// Fails on stale manifests, which would install well and fail later. A new project has none yet, so it gets them.
pub(crate) async fn require_current(project: &Project) -> Result<()> {
    generate(
        project,
        &ManifestsArgs {
            check: project.root.join("deploy/base").exists(),
            forget: false,
        },
    )
    .await
}

/// Writes them, as `cargo xtask manifests` does.
pub(crate) async fn write(project: &Project) -> Result<()> {
    generate(
        project,
        &ManifestsArgs {
            check: false,
            forget: false,
        },
    )
    .await
}
