//! The template's changes, merged into the author's files.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::git::git;
use crate::change::Change;
use crate::shell::Run;

/// One file as the old template wrote it, as the author has it, and as the new template writes it.
pub(super) struct Sides {
    pub(super) path: String,
    pub(super) base: Option<String>,
    pub(super) ours: Option<String>,
    pub(super) theirs: Option<String>,
}

pub(super) enum Merge {
    Keep,
    Take(Change),
    Conflict(Change),
    /// The file stays as the author has it, and this says why.
    Skip(&'static str),
}

impl Sides {
    pub(super) fn merge(&self) -> Result<Merge> {
        let Self { base, ours, theirs, .. } = self;
        let is_windows = ours.as_ref().is_some_and(|text| text.contains("\r\n"));
        let change = |new: Option<String>| {
            let new = new.map(|text| if is_windows { text.replace('\n', "\r\n") } else { text });
            Change {
                path: self.path.clone().into(),
                old: ours.clone(),
                new,
            }
        };
        let ours = &ours.as_ref().map(|text| text.replace("\r\n", "\n"));
        Ok(match (ours, theirs) {
            _ if base == theirs || ours == theirs => Merge::Keep,
            _ if base == ours => Merge::Take(change(theirs.clone())),
            (None, _) => Merge::Skip("the template has changed it, but you have removed or moved it"),
            (_, None) => Merge::Skip("the template no longer has it, but you have edited it"),
            (Some(ours), Some(theirs)) => {
                let scratch = tempfile::tempdir()?;
                for (name, text) in [
                    ("yours", &**ours),
                    ("base", base.as_deref().unwrap_or("")),
                    ("template", theirs),
                ] {
                    fs::write(scratch.path().join(name), text)?;
                }
                let merged = git(scratch.path(), &["merge-file", "--stdout", "yours", "base", "template"]).output()?;
                // The status counts the conflicts, up to 127.
                ensure!(
                    merged.status.code().is_some_and(|code| code < 128),
                    "git cannot merge {}",
                    self.path
                );
                let change = change(Some(String::from_utf8(merged.stdout)?));
                if merged.status.success() {
                    Merge::Take(change)
                } else {
                    Merge::Conflict(change)
                }
            }
        })
    }

    /// Puts the three sides into the index, as `git merge` does, so that `git status` and merge tools see a conflict.
    pub(super) fn mark_unmerged(&self, root: &Path) -> Result<()> {
        let path = git(root, &["rev-parse", "--show-prefix"])
            .read()?
            .trim_end_matches('\n')
            .to_owned()
            + &self.path;
        let mut entries = String::new();
        for (stage, text) in (1..).zip([&self.base, &self.ours, &self.theirs]) {
            let Some(text) = text else { continue };
            let id = git(root, &["hash-object", "-w", "--stdin"]).feed(text)?;
            entries += &format!("100644 {} {stage}\t{path}\n", id.trim());
        }
        git(root, &["update-index", "--force-remove", "--", &self.path]).read()?;
        git(root, &["update-index", "--index-info"]).feed(&entries).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_combination_of_changes_has_its_result() {
        let base = Some("a\n-\n-\nz\n");
        let ours = Some("A\n-\n-\nz\n");
        let theirs = Some("a\n-\n-\nZ\n");
        for (sides, expected) in [
            ([base, ours, base], "keep"),
            ([base, None, base], "keep"),
            ([base, theirs, theirs], "keep"),
            ([None, None, theirs], "a\n-\n-\nZ\n"),
            ([base, base, None], "remove"),
            ([base, None, theirs], "skip"),
            ([base, ours, None], "skip"),
            ([base, ours, theirs], "A\n-\n-\nZ\n"),
            ([base, Some("A\r\n-\r\n-\r\nz\r\n"), theirs], "A\r\n-\r\n-\r\nZ\r\n"),
            ([base, ours, Some("B\n-\n-\nz\n")], "conflict"),
            ([None, ours, theirs], "conflict"),
        ] {
            let [base, ours, theirs] = sides.map(|side| side.map(str::to_owned));
            let result = match (Sides {
                path: "a".to_owned(),
                base,
                ours,
                theirs,
            })
            .merge()
            .unwrap()
            {
                Merge::Keep => "keep".to_owned(),
                Merge::Skip(_) => "skip".to_owned(),
                Merge::Conflict(_) => "conflict".to_owned(),
                Merge::Take(change) => change.new.unwrap_or("remove".to_owned()),
            };
            assert_eq!(result, expected, "{sides:?}");
        }
    }
}
