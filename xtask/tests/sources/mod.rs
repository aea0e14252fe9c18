//! The framework's source, for the tests of its structure.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use xtask::checkout::{files, repository};

/// The source files of a crate, by their paths from `src`.
pub(crate) type Sources = BTreeMap<PathBuf, String>;

/// The framework's crates, by name.
pub(crate) fn framework() -> Result<BTreeMap<String, Sources>> {
    let mut crates = BTreeMap::new();
    for entry in fs::read_dir(repository().join("crates"))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with("kubewright") {
            let source = entry.path().join("src");
            let read = |path: PathBuf| Ok((path.clone(), fs::read_to_string(source.join(path))?));
            crates.insert(name, files(&source, "")?.into_iter().map(read).collect::<Result<_>>()?);
        }
    }
    Ok(crates)
}
