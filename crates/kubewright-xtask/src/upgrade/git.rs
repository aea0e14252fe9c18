use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::shell::Run;

pub(super) fn git(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new("git");
    command.current_dir(directory).args(arguments);
    command
}

/// Git's id for the content of each file in the index, by path.
pub(super) type Blobs = BTreeMap<String, String>;

pub(super) fn blobs(directory: &Path) -> Result<Blobs> {
    let listing = git(directory, &["ls-files", "--stage", "-z"]).read()?;
    let entries = listing.split('\0').filter_map(|entry| entry.split_once('\t'));
    Ok(entries
        .filter_map(|(about, path)| Some((path.to_owned(), about.split(' ').nth(1)?.to_owned())))
        .collect())
}
