//! `cargo xtask site`.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use kubewright_tools::Tool;

use crate::checkout::{repository, run, target_directory};

/// Builds the manual as a web site, and returns its directory.
pub async fn build() -> Result<PathBuf> {
    let site = target_directory().join("manual");
    let mut mdbook = Command::new(Tool::MDBOOK.path().await?);
    run(mdbook.arg("build").arg(repository()).arg("--dest-dir").arg(&site))?;
    Ok(site)
}
