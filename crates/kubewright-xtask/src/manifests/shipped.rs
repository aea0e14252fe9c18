//! The record of what has been shipped, from which nothing may vanish unnoticed.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use kubewright_internal::description::Description;

use super::Files;
use crate::shell::step;
use crate::shipped::{self, FILE};

const HEAD: &str = "# What each controller has shipped. Commit this. `cargo xtask manifests --forget` drops what the code no longer has.\n";

/// With `forgets`, what has vanished is left out of the record.
pub(super) fn add(files: &mut Files, description: &Description, root: &Path, forgets: bool) -> Result<()> {
    let recorded = match std::fs::read_to_string(root.join(FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.with_context(|| format!("cannot read {FILE}"))?,
    };
    let earlier = shipped::parse(&recorded)
        .map_err(|line| anyhow!("{FILE} has the line `{line}`, which is no entry; correct it or delete it"))?;
    let vanished = shipped::vanished(&earlier, description);
    let is_remote = |site: &str| root.join(format!("deploy/remote/{site}.yaml")).exists();
    ensure!(
        forgets || vanished.is_empty(),
        "{FILE} has what the code no longer has. If that was never deployed, run `cargo xtask manifests --forget`. Otherwise:
  {}
\
         A kind with no Rust type takes `retired_dynamic`, and one of a set of manifests `ManifestOptions::retired`",
        shipped::advice(&vanished, description, is_remote).join("\n  ")
    );
    for entry in vanished {
        step(format!("Forgetting {entry}"));
    }
    let lines = shipped::print(description);
    if !lines.is_empty() {
        files.add(FILE, &(HEAD.to_owned() + &lines));
    }
    Ok(())
}
