//! Changes to files, made all at once or not at all.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use diffy::DiffOptions;

/// A file's content before and after. `None` is no file.
pub(crate) struct Change {
    pub(crate) path: PathBuf,
    pub(crate) old: Option<String>,
    pub(crate) new: Option<String>,
}

impl Change {
    pub(crate) fn diff(&self) -> String {
        let [old, new] = [&self.old, &self.new].map(|text| text.as_deref().unwrap_or_default());
        let path = self.path.display();
        let mut options = DiffOptions::new();
        options
            .set_original_filename(format!("a/{path}"))
            .set_modified_filename(format!("b/{path}"));
        options.create_patch(old, new).to_string()
    }

    pub(crate) fn announce(&self) {
        eprintln!(
            "{} {}",
            if self.new.is_some() { "wrote" } else { "removed" },
            self.path.display()
        );
    }

    pub(crate) fn apply(&self, root: &Path) -> Result<()> {
        let path = root.join(&self.path);
        let directory = path.parent().unwrap_or(root);
        let done = match &self.new {
            Some(text) => fs::create_dir_all(directory).and_then(|()| fs::write(&path, text)),
            // A directory goes only if it is now empty.
            None => fs::remove_file(&path).map(|()| drop(directory.ancestors().try_for_each(fs::remove_dir))),
        };
        done.with_context(|| format!("cannot write {}", path.display()))
    }
}

pub(crate) fn apply(root: &Path, changes: &[Change]) -> Result<()> {
    for (done, change) in changes.iter().enumerate() {
        change.apply(root).inspect_err(|_| undo(root, &changes[..done]))?;
    }
    Ok(())
}

pub(crate) fn undo(root: &Path, changes: &[Change]) {
    for Change { path, old, new } in changes.iter().rev() {
        if let Err(error) = (Change {
            path: path.clone(),
            old: new.clone(),
            new: old.clone(),
        })
        .apply(root)
        {
            eprintln!("warning: {error:#}");
        }
    }
}
