//! The record of which kinds the operator's sets of manifests have had.
//!
//! An operator prunes only the kinds that it watches. So if a kind left the YAML and nothing said so, the objects that
//! an earlier release made would stay for ever.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kubewright_internal::description::{Description, ShippedKind};

use super::Files;
use super::files::SHIPPED_KINDS;

const RETIRED: &str = " retired";
const HEAD: &str =
    "# The controller, and a kind in its manifests. Delete a line by hand once no cluster has such children.\n";

pub(super) fn add(files: &mut Files, description: &Description, root: &Path) -> Result<()> {
    let recorded = match std::fs::read_to_string(root.join(SHIPPED_KINDS)) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        read => read.with_context(|| format!("cannot read {SHIPPED_KINDS}"))?,
    };
    let known: BTreeSet<String> = description.shipped_kinds.iter().map(name).collect();
    let lines = recorded.trim_start_matches('\u{feff}').lines().map(str::trim);
    let earlier = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let vanished: Vec<&str> = earlier
        .map(|line| line.trim_end_matches(RETIRED))
        .filter(|line| !known.contains(*line))
        .collect();
    ensure!(
        vanished.is_empty(),
        "these kinds are no longer in the controllers' manifests, so their objects would never be pruned:\n  {}\n\
         Name each with `ManifestOptions::retired`. If no cluster has such objects, delete its line in {SHIPPED_KINDS}",
        vanished.join("\n  ")
    );
    let line = |kind: &ShippedKind| name(kind) + if kind.is_retired { RETIRED } else { "" } + "\n";
    let lines: BTreeSet<String> = description.shipped_kinds.iter().map(line).collect();
    if !lines.is_empty() {
        files.add(SHIPPED_KINDS, &(HEAD.to_owned() + &String::from_iter(lines)));
    }
    Ok(())
}

fn name(
    ShippedKind {
        controller, site, kind, ..
    }: &ShippedKind,
) -> String {
    match site {
        Some(site) => format!("{controller}/{site} {kind}"),
        None => format!("{controller} {kind}"),
    }
}
