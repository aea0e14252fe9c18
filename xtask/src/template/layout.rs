//! Which files of this checkout go into a project, and where. `template/hooks/layout.rhai` says the same to
//! cargo-generate.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::checkout::{files, repository};

/// These are the same here and in a project.
const SHARED: [&str; 2] = [".dockerignore", ".github"];
/// These are among the shared files and the template's, but are not for a project.
const LEFT_OUT: [&str; 6] = [
    ".github/workflows/publish.yaml",
    ".github/workflows/projects.yaml",
    "template/cargo-generate.toml",
    "template/hooks",
    "template/set-aside",
    "template/wrong-directory.rhai",
];
const VENDOR: &str = "vendor/kubewright";

/// One file of a project.
pub(super) struct File {
    /// Its path in this checkout.
    pub(super) source: PathBuf,
    /// Its path in the project, which may hold Liquid.
    pub(super) destination: PathBuf,
    /// Whether its content is Liquid.
    pub(super) is_liquid: bool,
}

impl File {
    fn new(source: PathBuf, destination: PathBuf) -> Self {
        let is_liquid = destination.extension().is_some_and(|extension| extension == "liquid");
        let destination = if is_liquid {
            destination.with_extension("")
        } else {
            destination
        };
        Self {
            source,
            destination,
            is_liquid,
        }
    }
}

/// The files that the template has itself, or shares with this repository.
pub(super) fn template_files() -> Result<Vec<File>> {
    let mut found = Vec::new();
    for directory in SHARED.into_iter().chain(["template"]) {
        for source in files(repository(), directory)? {
            if !LEFT_OUT.iter().any(|left_out| source.starts_with(left_out)) {
                let destination = source.strip_prefix("template").unwrap_or(&source).to_owned();
                found.push(File::new(source, destination));
            }
        }
    }
    Ok(found)
}

/// The framework's crates, its changelog, its licence and its manual.
pub(super) fn vendored_files() -> Result<Vec<File>> {
    let crates = files(repository(), "crates")?.into_iter();
    let framework = crates.filter(|path| path.to_string_lossy().starts_with("crates/kubewright"));
    let sources = framework
        .chain(files(repository(), "CHANGELOG.md")?)
        .chain(files(repository(), "LICENSE")?)
        .chain(files(repository(), "docs")?);
    let vendored = sources.map(|source| {
        let destination = Path::new(VENDOR).join(source.strip_prefix("crates").unwrap_or(&source));
        File::new(source, destination)
    });
    Ok(vendored.collect())
}
