//! Which platforms an image was built for, so that `deploy` can refuse one that no node can run.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use oci_client::Reference;

use super::packing::write;
use super::{oci, registry};
use crate::project::Project;

const REGISTRY_PATIENCE: Duration = Duration::from_secs(15);

/// The file that says which platforms the last image of this name was built for.
fn record(project: &Project, reference: &Reference) -> PathBuf {
    let name = oci::digest(reference.whole().as_bytes()).replace(':', "-");
    project.target.join("image/platforms").join(name)
}

pub(super) fn remember(project: &Project, reference: &Reference, platforms: &[String]) -> Result<()> {
    write(&record(project, reference), platforms.join(",").as_bytes())
}

/// The platforms of an image, by its registry, or else by the last build here. `None` if neither can tell.
pub(crate) async fn platforms_of(project: &Project, image: &str) -> Option<Vec<String>> {
    let reference: Reference = image.parse().ok()?;
    // A bare name, such as `my-operator:dev`, is one that was loaded into the nodes.
    if image.contains('/')
        && let Ok(Ok(found)) = tokio::time::timeout(REGISTRY_PATIENCE, registry::platforms(&reference)).await
    {
        return Some(found).filter(|found| !found.is_empty());
    }
    let recorded = fs::read_to_string(record(project, &reference)).ok()?;
    Some(recorded.split(',').map(str::to_owned).collect())
}
