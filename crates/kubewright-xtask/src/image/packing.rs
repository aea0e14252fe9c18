//! Turns executables, or a directory, into images that say where they came from.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::artifact::Artifact;
use super::oci::{Image, Provenance};
use super::platform::Platform;
use super::{crates, sbom};
use crate::project::Project;

fn provenance(project: &Project) -> Result<Provenance> {
    let package = &project.package;
    let time = std::env::var("SOURCE_DATE_EPOCH")
        .ok()
        .or_else(|| project.git(&["log", "-1", "--format=%ct"]));
    let annotations = [
        ("title", Some(project.operator.clone())),
        ("description", package.description.clone()),
        ("version", Some(package.version.to_string())),
        ("licenses", package.license.clone()),
        ("source", package.repository.clone()),
        ("revision", project.git(&["rev-parse", "--verify", "HEAD"])),
    ];
    Ok(Provenance {
        labels: Vec::new(),
        created: time
            .map_or(Ok(0), |time| time.parse())
            .context("SOURCE_DATE_EPOCH must be a number of seconds")?,
        annotations: annotations
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect(),
    })
}

pub(super) fn pack(project: &Project, binaries: &BTreeMap<Platform, Vec<u8>>, wants_index: bool) -> Result<Artifact> {
    let provenance = provenance(project)?;
    let mut parts = Vec::new();
    for (platform, binary) in binaries {
        let crates = crates::list(project, *platform)?;
        let image = Image::new(&crates::listed_in(binary, &crates)?, *platform, &provenance)?;
        if !wants_index && binaries.len() == 1 {
            return Ok(Artifact::single(image));
        }
        let sbom = sbom::document(&project.operator, &crates, &image.digest(), &provenance.time()?);
        parts.push((image, sbom));
    }
    Ok(Artifact::index(parts))
}

pub(super) fn pack_directory(root: &Path, labels: Vec<(String, String)>) -> Result<Artifact> {
    ensure!(
        root.is_dir(),
        "{} is no directory; --files takes the image's root",
        root.display()
    );
    // The project's name, version and licence are not those of these files.
    let provenance = Provenance {
        labels,
        ..Provenance::default()
    };
    let image = Image::of_directory(root, Platform::of_this_machine()?, &provenance);
    Ok(Artifact::single(
        image.with_context(|| format!("cannot pack {}", root.display()))?,
    ))
}

pub(super) fn write(path: &Path, content: &[u8]) -> Result<()> {
    let written = fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, content));
    written.with_context(|| format!("cannot write {}", path.display()))
}
