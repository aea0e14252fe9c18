//! Edits to a project's own source files, after which its manifests are regenerated.

pub(crate) mod chain;
pub(crate) mod dependencies;
pub(crate) mod modules;
pub(crate) mod names;
pub(crate) mod syntax;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::change::{Change, apply, undo};
use crate::manifests;
use crate::project::Project;
use crate::shell::{Run, print, step};

pub(crate) struct Edits<'a> {
    pub(crate) project: &'a Project,
    /// By path from the root. `None` removes the file.
    files: BTreeMap<String, Option<String>>,
    /// What the author has to do by hand.
    manual: Vec<String>,
}

impl<'a> Edits<'a> {
    pub(crate) fn new(project: &'a Project) -> Self {
        Self {
            project,
            files: BTreeMap::new(),
            manual: Vec::new(),
        }
    }

    fn on_disk(&self, path: &str) -> Option<String> {
        fs::read(self.project.root.join(path))
            .ok()
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A file as it would be after these edits, with Unix line endings.
    pub(crate) fn read(&self, path: &str) -> Option<String> {
        self.files
            .get(path)
            .cloned()
            .unwrap_or_else(|| self.on_disk(path).map(|text| text.replace("\r\n", "\n")))
    }

    pub(crate) fn write(&mut self, path: &str, text: String) {
        self.files.insert(path.to_owned(), Some(text));
    }

    pub(crate) fn remove(&mut self, path: &str) {
        self.files.insert(path.to_owned(), None);
    }

    pub(crate) fn write_rust(&mut self, path: &str, text: &str) -> Result<()> {
        let formatted = self.format(text).with_context(|| format!("cannot format {path}"))?;
        self.write(path, formatted);
        Ok(())
    }

    /// Replaces an author's Rust file. It is formatted only if it was before, so that their own layout stays.
    pub(crate) fn update_rust(&mut self, path: &str, text: String) {
        let was_formatted = self
            .read(path)
            .is_some_and(|old| self.format(&old).is_ok_and(|formatted| formatted == old));
        let formatted = if was_formatted { self.format(&text).ok() } else { None };
        self.write(path, formatted.unwrap_or(text));
    }

    pub(crate) fn format(&self, text: &str) -> Result<String> {
        Command::new("rustfmt")
            .current_dir(&self.project.root)
            .arg("--edition=2024")
            .feed(text)
    }

    pub(crate) fn leave_to_author(&mut self, instruction: String) {
        self.manual.push(instruction);
    }

    fn changes(&self) -> Vec<Change> {
        let each = self.files.iter().map(|(path, new)| {
            let old = self.on_disk(path);
            let windows = old.as_ref().is_some_and(|old| old.contains("\r\n"));
            let new = new.as_ref().map(|text| {
                if windows {
                    text.replace('\n', "\r\n")
                } else {
                    text.clone()
                }
            });
            Change {
                path: path.into(),
                old,
                new,
            }
        });
        each.filter(|change| change.old != change.new).collect()
    }

    /// Writes the files and regenerates the manifests. If that breaks a project that worked, everything is put back.
    pub(crate) fn finish(self, dry_run: bool) -> Result<()> {
        let root = &self.project.root;
        let changes = self.changes();
        let mut is_finished = self.manual.is_empty();
        if dry_run {
            for change in changes.iter() {
                print(change.diff())?;
            }
            step("Nothing was changed. Without --dry-run, the manifests would be regenerated too");
        } else {
            apply(root, &changes)?;
            step("Building the operator, to regenerate its manifests");
            match manifests::plan(self.project).and_then(manifests::Plan::checked) {
                Ok(generated) => {
                    apply(root, &generated).inspect_err(|_| undo(root, &changes))?;
                    changes.iter().chain(&generated).for_each(Change::announce);
                }
                Err(error) => {
                    undo(root, &changes);
                    if self.manual.is_empty()
                        && manifests::plan(self.project).and_then(manifests::Plan::checked).is_ok()
                    {
                        return Err(error.context("nothing was changed, as the result would not work"));
                    }
                    apply(root, &changes)?;
                    changes.iter().for_each(Change::announce);
                    is_finished = false;
                    step(format!(
                        "The manifests were not regenerated: {error:#}. Then run `cargo xtask manifests`"
                    ));
                }
            }
        }
        self.manual.iter().for_each(step);
        ensure!(
            is_finished || dry_run,
            "the files were written, but the steps above are left for you"
        );
        Ok(())
    }
}
