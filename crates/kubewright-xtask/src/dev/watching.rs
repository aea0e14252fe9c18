//! Does something again whenever the project's sources change.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use crate::shell::step;

/// A failure is shown, and the next change may mend it.
pub(super) async fn on_each_change(root: &Path, mut restart: impl AsyncFnMut() -> Result<()>) -> Infallible {
    loop {
        let built_from = sources(root);
        if let Err(error) = restart().await {
            eprintln!("error: {error:#}");
        }
        step("Waiting for the sources to change. Ctrl-C removes the cluster");
        while sources(root) == built_from {
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }
}

/// Whether the build reads this file, given its path within the project. YAML beside the code is embedded in it.
fn is_source(path: &Path) -> bool {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("rs" | "toml") => true,
        Some("json" | "yaml" | "yml") => path.iter().any(|directory| directory == "src"),
        _ => false,
    }
}

/// When each source file of the project was last changed.
fn sources(root: &Path) -> BTreeMap<PathBuf, SystemTime> {
    // Cargo tags its build directory, whatever its name.
    let is_skipped = |entry: &DirEntry| {
        entry.file_name().to_string_lossy().starts_with('.') || entry.path().join("CACHEDIR.TAG").exists()
    };
    let entries = WalkDir::new(root).min_depth(1).into_iter();
    entries
        .filter_entry(|entry| !is_skipped(entry))
        .flatten()
        .filter(|entry| entry.path().strip_prefix(root).is_ok_and(is_source))
        .filter_map(|entry| Some((entry.path().to_owned(), entry.metadata().ok()?.modified().ok()?)))
        .collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn embedded_yaml_is_watched_and_generated_or_hidden_files_are_not() {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().join("src/project");
        let files = [
            "crates/api/src/imported/db.yaml",
            "deploy/base/rbac.yaml",
            "out/CACHEDIR.TAG",
            "out/a.rs",
            ".git/a.rs",
        ];
        for file in files.map(|file| root.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let watched: Vec<PathBuf> = sources(&root).into_keys().collect();
        assert_eq!(watched, [root.join("crates/api/src/imported/db.yaml")]);
    }
}
