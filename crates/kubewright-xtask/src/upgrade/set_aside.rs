//! Keeps a project's kind and reconciler as they are, when the xtask of 0.1.0 or 0.2.0 upgrades it.
//!
//! Those merge the template's Rust into the author's. That would remove imports which the author's code needs, and give the Deployment of
//! 0.1.0 another selector, which cannot change. So for their answers the template writes `app/mod.rs` in place of each `app.rs`. They
//! then leave an edited `app.rs` alone, and delete any other. Each ends by running the new `manifests`, which puts things back.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::record;
use crate::project::Project;
use crate::shell::step;

const SOURCES: [&str; 2] = ["crates/api/src/v1", "crates/controller/src"];
/// The template writes this beside the `mod.rs`.
const SIGN: &str = "set-aside.txt";

pub(crate) fn put_back(project: &Project) -> Result<()> {
    for sources in SOURCES {
        for entry in fs::read_dir(project.root.join(sources)).into_iter().flatten().flatten() {
            if entry.path().join(SIGN).exists() {
                let module = format!("{sources}/{}", entry.file_name().display());
                settle(project, &module).with_context(|| format!("cannot put {module}.rs in its place"))?;
            }
        }
    }
    Ok(())
}

fn settle(project: &Project, module: &str) -> Result<()> {
    let root = &project.root;
    let [usual, aside, sign] = [".rs", "/mod.rs", &format!("/{SIGN}")].map(|end| format!("{module}{end}"));
    // The upgrade may have been committed meanwhile.
    let added = project.git(&["log", "-1", "--format=%H", "--diff-filter=A", "--", &sign]);
    let before = added
        .filter(|id| !id.is_empty())
        .map_or("HEAD".to_owned(), |id| id + "^");
    let existed = |path: &str| {
        project
            .git(&["cat-file", "-e", &format!("{before}:./{path}")])
            .is_some()
    };
    if existed(record::PATH) {
        fs::remove_file(root.join(&aside))?;
        for path in [&usual, &aside] {
            if existed(path) && !root.join(path).exists() {
                project
                    .git(&["checkout", &before, "--", path])
                    .context("git cannot restore it")?;
            }
        }
        let manifest = project.git(&["show", &format!("{before}:./Cargo.toml")]);
        if manifest.is_some_and(|text| !text.contains("\"v1_")) {
            keep_kubernetes_version(root)?;
        }
        step(format!("{usual} is as it was before the upgrade"));
    } else {
        // A person gave the template those answers, for a new project.
        fs::rename(root.join(&aside), root.join(&usual))?;
    }
    fs::remove_file(root.join(sign))?;
    // It stays if it has files of the author's.
    let _ = fs::remove_dir(root.join(module));
    Ok(())
}

/// 0.1.0 had the types of 1.34, and its xtask does not tell the template so.
fn keep_kubernetes_version(root: &Path) -> Result<()> {
    for path in ["Cargo.toml", record::PATH].map(|path| root.join(path)) {
        let text = fs::read_to_string(&path)?;
        if let Some((head, rest)) = text.split_once("\"v1_") {
            let tail = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            fs::write(path, format!("{head}\"v1_34{tail}"))?;
        }
    }
    Ok(())
}
