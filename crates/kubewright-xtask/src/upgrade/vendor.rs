//! The vendored framework: whether the author has edited it, and replacing it.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::git::{Blobs, blobs, git};
use super::record;
use crate::shell::Run;

pub(super) const DIRECTORY: &str = "vendor/kubewright/";
/// The vendored files as the last upgrade wrote them: a line of `<blob id> <path>` for each.
const INVENTORY: &str = ".kubewright/framework.txt";

fn vendored(root: &Path) -> Result<Blobs> {
    Ok(blobs(root)?
        .into_iter()
        .filter(|(path, _)| path.starts_with(DIRECTORY))
        .collect())
}

/// The vendored files that are not Kubewright's own.
pub(super) fn edited(root: &Path, history: &Path) -> Result<BTreeSet<String>> {
    let present = vendored(root)?;
    if let Ok(inventory) = fs::read_to_string(root.join(INVENTORY)) {
        let written: BTreeSet<_> = inventory.lines().filter_map(|line| line.split_once(' ')).collect();
        return Ok(present
            .into_iter()
            .filter(|(path, id)| !written.contains(&(id, path)))
            .map(|it| it.0)
            .collect());
    }
    // The template cannot compute an inventory. So an edit is a change since the commit that added the project...
    let added = git(root, &["log", "--diff-filter=A", "--format=%H", "--", record::PATH]).read()?;
    let since = added.lines().last().unwrap_or("HEAD");
    let changed = git(
        root,
        &["diff", "--relative", "--name-only", "-z", since, "--", DIRECTORY],
    )
    .read()?;
    // ... or content that Kubewright never had, if this source has its history.
    let ids: String = present.values().map(|id| format!("{id}\n")).collect();
    let answers = git(history, &["cat-file", "--batch-check"])
        .feed(&ids)
        .unwrap_or_default();
    let unknown = present
        .keys()
        .zip(answers.lines())
        .filter(|(_, answer)| answer.ends_with(" missing"));
    let unknown: Vec<&str> = unknown.map(|(path, _)| &**path).collect();
    let says = |question: &[&str], answer: &str| git(history, question).read().is_ok_and(|it| it.trim() == answer);
    let has_history =
        says(&["rev-parse", "--is-shallow-repository"], "false") && !says(&["rev-list", "--count", "HEAD"], "1");
    let unknown = if has_history { unknown } else { Vec::new() };
    Ok(changed
        .split_terminator('\0')
        .chain(unknown)
        .map(str::to_owned)
        .collect())
}

/// Files that have not changed are not touched, so that cargo does not build them again.
pub(super) fn replace(root: &Path, fresh: &Path) -> Result<()> {
    let old = vendored(root)?;
    let new = vendored(fresh)?;
    for path in old.keys().filter(|path| !new.contains_key(*path)) {
        git(root, &["--literal-pathspecs", "rm", "--quiet", "--", path]).read()?;
    }
    for path in new.keys().filter(|path| old.get(*path) != new.get(*path)) {
        copy(fresh, root, path)?;
    }
    git(root, &["add", "--force", "--pathspec-from-file=-"]).feed(&new.into_keys().collect::<Vec<_>>().join("\n"))?;
    let inventory: String = vendored(root)?
        .iter()
        .map(|(path, id)| format!("{id} {path}\n"))
        .collect();
    Ok(fs::write(root.join(INVENTORY), inventory)?)
}

pub(super) fn copy(from: &Path, to: &Path, path: &str) -> Result<()> {
    let target = to.join(path);
    let copied = fs::create_dir_all(target.parent().unwrap_or(to)).and_then(|()| fs::copy(from.join(path), &target));
    copied.map(drop).with_context(|| format!("cannot copy {path}"))
}
