//! The crates in the operator, and the list of them that scanners look for in an executable.

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde_json::{Value, json};

use super::elf;
use super::oci::encode;
use super::platform::Platform;
use crate::project::Project;
use crate::shell::Run;

/// cargo-auditable's.
const SECTION: &str = ".dep-v0";

pub(super) struct Crate {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) licence: String,
    /// In cargo-auditable's words.
    source: &'static str,
    /// Their places in the list.
    dependencies: BTreeSet<usize>,
}

/// The operator's own crate comes first.
pub(super) fn list(project: &Project, platform: Platform) -> Result<Vec<Crate>> {
    let mut tree = project.cargo();
    tree.args([
        "tree",
        "--edges=normal,no-proc-macro",
        "--prefix=depth",
        "--format=|{l}|{p}",
        "--color=never",
    ]);
    tree.args(["--package", &project.operator, "--target", &platform.target("musl")]);
    let tree = tree.read().context("cannot list the operator's dependencies")?;
    let mut crates: Vec<Crate> = Vec::new();
    let mut ancestors: Vec<usize> = Vec::new();
    for (depth, found) in tree.lines().filter_map(depth_and_crate) {
        let known = crates
            .iter()
            .position(|it| it.name == found.name && it.version == found.version);
        let place = known.unwrap_or(crates.len());
        crates.extend(known.is_none().then_some(found));
        ancestors.truncate(depth);
        if let Some(parent) = ancestors.last() {
            crates[*parent].dependencies.insert(place);
        }
        ancestors.push(place);
    }
    Ok(crates)
}

/// A line is like `2|MIT|serde v1.0.0 (*)`. A crate that is not from the default registry has its source in parentheses.
fn depth_and_crate(line: &str) -> Option<(usize, Crate)> {
    let mut parts = line.splitn(3, '|');
    let (depth, licence) = (parts.next()?.parse().ok()?, parts.next()?);
    let mut words = parts.next()?.split(' ');
    let found = Crate {
        name: words.next()?.to_owned(),
        version: words.next()?.trim_start_matches('v').to_owned(),
        licence: licence.to_owned(),
        source: match words.next() {
            None | Some("(*)") => "crates.io",
            Some("(registry") => "registry",
            Some(place) if place.starts_with("(/") => "local",
            Some(_) => "git",
        },
        dependencies: BTreeSet::new(),
    };
    Some((depth, found))
}

/// `binary`, with the list where `cargo auditable build` would have put it. Trivy, Grype and `cargo audit bin` read that.
pub(super) fn listed_in(binary: &[u8], crates: &[Crate]) -> Result<Vec<u8>> {
    let package = |(place, it): (usize, &Crate)| json!({"name": it.name, "version": it.version, "source": it.source, "dependencies": it.dependencies, "root": place == 0});
    let packages: Value = crates.iter().enumerate().map(package).collect();
    let mut compressed = ZlibEncoder::new(Vec::new(), Compression::default());
    compressed.write_all(&encode(json!({"packages": packages})))?;
    elf::with_section(binary, SECTION, &compressed.finish()?)
}
