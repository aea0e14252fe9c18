//! A generated project for one test.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use kubewright_tools::cargo_generate;
use tempfile::TempDir;
use tokio::sync::{Mutex, MutexGuard};
use xtask::checkout::{files, repository};

use crate::{commit, git, output, xtask};

/// The content and the modification time of each vendored file, as the last project left them.
type Vendored = BTreeMap<PathBuf, (Vec<u8>, SystemTime)>;

/// The projects share one build directory, so that the dependencies are compiled once. They overwrite each other's
/// executables there, so they take turns.
static BUILD_DIRECTORY: Mutex<Vendored> = Mutex::const_new(BTreeMap::new());

pub(super) struct Project {
    root: PathBuf,
    _parent: TempDir,
    turn: MutexGuard<'static, Vendored>,
}

impl Project {
    /// `my-operator` with the default answers and its manifests, committed.
    pub(super) async fn new() -> Result<Self> {
        Self::generate("my-operator", &[]).await?.with_manifests()
    }

    /// From this checkout, with `key=value` answers.
    pub(super) async fn generate(name: &str, answers: &[&str]) -> Result<Self> {
        // With this repository's version of k8s-openapi, a project shares its build. The demo has the newest.
        let answers = [&["kubernetes=1.34"], answers].concat();
        Self::made_by(|parent| generate(parent, name, &answers)).await
    }

    /// `make` writes a project in the directory that it is given, and returns the project's own.
    pub(super) async fn made_by(make: impl FnOnce(&Path) -> Result<PathBuf>) -> Result<Self> {
        let parent = tempfile::tempdir()?;
        let turn = BUILD_DIRECTORY.lock().await;
        let root = make(parent.path())?;
        // Cargo knows a vendored file by its path within the project and its time. Where the content is as in the last
        // project, that time is put back, so that the framework is not compiled again.
        for (path, (content, modified)) in turn.iter() {
            if fs::read(root.join(path)).is_ok_and(|new| new == *content) {
                File::options()
                    .write(true)
                    .open(root.join(path))?
                    .set_modified(*modified)?;
            }
        }
        Ok(Self {
            root,
            _parent: parent,
            turn,
        })
    }

    /// Writes the manifests, and commits everything.
    pub(super) fn with_manifests(self) -> Result<Self> {
        run(&self, "manifests")?;
        commit(&self)?;
        Ok(self)
    }

    fn vendored(&self) -> Result<Vendored> {
        let read = |path: PathBuf| {
            let file = self.root.join(&path);
            Ok((path, (fs::read(&file)?, fs::metadata(&file)?.modified()?)))
        };
        files(&self.root, "vendor")?.into_iter().map(read).collect()
    }
}

impl std::ops::Deref for Project {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.root
    }
}

impl AsRef<Path> for Project {
    fn as_ref(&self) -> &Path {
        &self.root
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        *self.turn = self.vendored().unwrap_or_default();
    }
}

/// A copy of the checkout as it is now, without its history and its builds. `--path` would copy the build directory.
pub(super) fn snapshot() -> Result<TempDir> {
    let copy = tempfile::tempdir()?;
    for entry in fs::read_dir(repository())? {
        let path = entry?.path();
        if !path.ends_with(".git") && !path.ends_with("target") && !path.join("CACHEDIR.TAG").exists() {
            output(Command::new("cp").arg("-R").arg(path).arg(copy.path()))?;
        }
    }
    Ok(copy)
}

/// A snapshot that is a git repository, and its URL.
pub(super) fn published_snapshot() -> Result<(TempDir, String)> {
    let source = snapshot()?;
    git(source.path(), "init --quiet")?;
    commit(source.path())?;
    let url = format!("file://{}", source.path().display());
    Ok((source, url))
}

/// Has cargo-generate write the project `name` in the empty directory `parent`, from this checkout.
pub(super) fn generate(parent: &Path, name: &str, answers: &[&str]) -> Result<PathBuf> {
    generate_from(
        &["--path", &snapshot()?.path().to_string_lossy()],
        parent,
        name,
        answers,
    )
}

/// `source` are cargo-generate's flags for where the template is.
pub(super) fn generate_from(source: &[&str], parent: &Path, name: &str, answers: &[&str]) -> Result<PathBuf> {
    let mut generate = cargo_generate()?;
    generate.current_dir(parent).args(source).args(["--name", name]);
    output(generate.args(answers.iter().flat_map(|answer| ["--define", answer])))?;
    // cargo-generate may have changed the style of the name.
    Ok(fs::read_dir(parent)?
        .next()
        .context("cargo-generate wrote no project")??
        .path())
}

/// Runs an xtask command in a project.
pub(super) fn run(project: &Path, line: &str) -> Result<String> {
    output(xtask(project).args(line.split(' '))).with_context(|| format!("cargo xtask {line}"))
}

/// Asserts that an xtask command fails with this in its message, and changes nothing.
pub(super) fn refuses(project: &Path, line: &str, expected: &str) -> Result<()> {
    let before = git(project, "status --porcelain")?;
    let message = format!(
        "{:#}",
        run(project, line).err().with_context(|| format!("{line} succeeds"))?
    );
    ensure!(message.contains(expected), "{message}");
    ensure!(
        git(project, "status --porcelain")? == before,
        "{line} changed something"
    );
    Ok(())
}
