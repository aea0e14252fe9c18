//! The two forms in which the framework reaches its users: the template, and packages.

use anyhow::Result;
use xtask::checkout::{cargo, repository};

use crate::output;

#[test]
fn the_templates_derived_files_are_current() -> Result<()> {
    xtask::template::sync(true)
}

/// Building each package again takes minutes, and the vendored copies show that they need no file of another.
#[test]
fn every_framework_crate_can_be_packaged() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let mut package = cargo(repository());
    package.args([
        "package",
        "--no-verify",
        "--allow-dirty",
        "--package=kubewright*",
        "--target-dir",
    ]);
    assert_eq!(output(package.arg(scratch.path()))?.matches("Packaged ").count(), 13);
    Ok(())
}
