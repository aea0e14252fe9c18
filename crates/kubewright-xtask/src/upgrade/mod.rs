//! `cargo xtask upgrade`. The old release runs this on a new one, so it assumes little: that the new template takes the
//! same answers, and that its `cargo xtask manifests` does whatever else is needed.

mod git;
mod merge;
mod record;
pub(crate) mod set_aside;
mod vendor;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::git::{blobs, git};
use self::merge::{Merge, Sides};
pub(crate) use self::record::Record;
use self::vendor::copy;
use crate::change::{self, Change};
use crate::changelog;
use crate::project::Project;
use crate::shell::{Run, print, step};

const UNDO: &str = "`git reset --hard` undoes the upgrade";

#[derive(clap::Args)]
pub(crate) struct UpgradeArgs {
    /// The git URL of Kubewright
    #[arg(long, value_name = "URL", required_unless_present = "path")]
    git: Option<String>,
    /// The tag, branch or commit. The default is the repository's default branch
    #[arg(long, requires = "git")]
    rev: Option<String>,
    /// A git checkout of Kubewright, as it is now
    #[arg(long, value_name = "DIRECTORY", conflicts_with_all = ["git", "rev"])]
    path: Option<PathBuf>,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Overwrite your edits to vendor/kubewright
    #[arg(long)]
    force: bool,
}

pub(crate) fn run(project: &Project, args: &UpgradeArgs) -> Result<()> {
    let root = &project.root;
    let scratch = tempfile::tempdir()?;
    let status = git(root, &["status", "--porcelain", "--untracked-files=normal", "."]).read();
    let status = status.context("an upgrade is a merge, so it needs git: run `git init`, and commit the project")?;
    ensure!(
        status.is_empty(),
        "commit or stash these first, so that the upgrade can be undone:\n{status}"
    );
    let record = Record::read(root)?;
    let source = scratch.path().join("source");
    fetch(args, &source)?;
    let is_vendored = root.join(vendor::DIRECTORY).exists();
    if is_vendored && !args.force {
        let edited = Vec::from_iter(vendor::edited(root, args.path.as_ref().unwrap_or(&source))?);
        let fix = "Move your changes out of them, or overwrite them with --force";
        ensure!(
            edited.is_empty(),
            "these are not as Kubewright wrote them. {fix}:\n{}",
            edited.join("\n")
        );
    }
    let fresh = generate(&record, &source, &scratch.path().join("fresh"))?;

    // Only the author can tell what a change to their Rust does to the objects in their clusters.
    let is_merged = |path: &String| {
        !path.ends_with(".rs")
            && !["AGENTS.md", "Cargo.lock", "vendor/", ".kubewright/"]
                .iter()
                .any(|it| path.starts_with(it))
    };
    let paths: BTreeSet<String> = blobs(&fresh)?.into_keys().chain(record.files.keys().cloned()).collect();
    let mut changes = Vec::new();
    let mut conflicts = Vec::new();
    for path in paths.into_iter().filter(is_merged) {
        let [ours, theirs] = [root, &fresh].map(|directory| read(&directory.join(&path)));
        let theirs = theirs?.map(|text| text.replace("\r\n", "\n"));
        let sides = Sides {
            base: record.files.get(&path).cloned(),
            ours: ours?,
            theirs,
            path,
        };
        match sides.merge()? {
            Merge::Keep => {}
            Merge::Skip(why) => step(format!("{} stays as it is: {why}", sides.path)),
            Merge::Take(change) => changes.push(change),
            Merge::Conflict(change) => {
                changes.push(change);
                conflicts.push(sides);
            }
        }
    }
    if args.dry_run {
        for change in changes.iter() {
            print(change.diff())?;
        }
        changelog::show_steps_to(&source, project)?;
        step("Nothing was changed. Without --dry-run, the framework and the manifests would be replaced too");
        return Ok(());
    }

    let write = || {
        change::apply(root, &changes)?;
        copy(&fresh, root, record::PATH)?;
        if is_vendored {
            vendor::replace(root, &fresh)?;
        }
        git(root, &["add", "--all", "."]).read()?;
        conflicts.iter().try_for_each(|sides| sides.mark_unmerged(root))
    };
    write().context(UNDO)?;
    changes.iter().for_each(Change::announce);
    // Otherwise the new xtask shows them, below the output of its build.
    if !is_vendored || !conflicts.is_empty() {
        changelog::show_steps_to(&source, project)?;
    }
    if !is_vendored && record.is_vendored() {
        step("The framework is no longer vendored here, so set its new `rev` or version in Cargo.toml yourself");
    }
    if !conflicts.is_empty() {
        let paths: Vec<&str> = conflicts.iter().map(|sides| &*sides.path).collect();
        bail!(
            "resolve the conflicts, `git add` them, and run `cargo xtask manifests`. {UNDO}:\n{}",
            paths.join("\n")
        );
    }
    step("Building the new xtask, to regenerate the manifests");
    let regenerated = project.cargo().args(["xtask", "manifests"]).run();
    git(root, &["add", "--all", "."]).read()?;
    regenerated.with_context(|| format!("fix the errors above, and run `cargo xtask manifests`. {UNDO}"))?;
    step("The upgrade is staged. Run `cargo xtask test`, and commit it");
    Ok(())
}

fn read(path: &Path) -> Result<Option<String>> {
    let text = path.exists().then(|| fs::read_to_string(path)).transpose();
    text.with_context(|| format!("cannot read {}", path.display()))
}

fn fetch(args: &UpgradeArgs, into: &Path) -> Result<()> {
    if let Some(checkout) = &args.path {
        // cargo-generate would copy the build directory too.
        let files = git(
            checkout,
            &["ls-files", "--cached", "--others", "--exclude-standard", "-z"],
        )
        .read();
        let files = files.with_context(|| format!("{} is not a git checkout", checkout.display()))?;
        for path in files.split('\0').filter(|it| checkout.join(it).is_file()) {
            copy(checkout, into, path)?;
        }
    } else {
        step("Fetching Kubewright");
        git(Path::new("."), &["clone", "--quiet", "--"])
            .args(&args.git)
            .arg(into)
            .run()?;
    }
    if let Some(rev) = &args.rev {
        let resolve = |name: String| git(into, &["rev-parse", "--verify", "--end-of-options", &name]).read();
        let id = resolve(format!("{rev}^{{commit}}")).or_else(|_| resolve(format!("origin/{rev}")));
        let id = id
            .ok()
            .with_context(|| format!("the repository has no tag, branch or commit {rev}"))?;
        git(into, &["checkout", "--quiet", id.trim()]).read()?;
    }
    ensure!(
        into.join("cargo-generate.toml").exists(),
        "this source is not Kubewright: it has no cargo-generate.toml"
    );
    Ok(())
}

/// The project as the new template makes it from the same answers, with every file in the index.
fn generate(record: &Record, source: &Path, parent: &Path) -> Result<PathBuf> {
    let Record {
        name,
        group,
        kind,
        plural,
        files,
        ..
    } = record;
    step("Generating the project again from the new template");
    fs::create_dir(parent)?;
    let mut generate = kubewright_tools::cargo_generate()?;
    generate
        .current_dir(parent)
        .arg("--path")
        .arg(source)
        .args(["--no-workspace", &format!("--name={name}")]);
    let minor = files
        .get("Cargo.toml")
        .and_then(|text| text.split_once("\"v1_")?.1.split('"').next());
    let kubernetes = format!("1.{}", minor.unwrap_or("34"));
    let framework = if record.is_vendored() { "vendored" } else { "registry" }.to_owned();
    let answers = [
        ("framework", &framework),
        ("kubernetes", &kubernetes),
        ("group", group),
        ("kind", kind),
        ("plural", plural),
    ];
    generate
        .args(answers.map(|(key, value)| format!("--define={key}={value}")))
        .read()?;
    let fresh = fs::read_dir(parent)?
        .next()
        .context("the template wrote nothing")??
        .path();
    git(&fresh, &["init", "--quiet"]).read()?;
    git(&fresh, &["add", "--all", "--force"]).read()?;
    Ok(fresh)
}
