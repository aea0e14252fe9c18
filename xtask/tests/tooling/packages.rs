//! The two forms in which the framework reaches its users: the template, and packages.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use kubewright_tools::Tool;
use xtask::checkout::{cargo, repository, target_directory};

use crate::output;

#[test]
fn the_templates_derived_files_are_current() -> Result<()> {
    xtask::template::sync(true)
}

fn crates() -> Result<Vec<String>> {
    let entries = fs::read_dir(repository().join("crates"))?.flatten();
    let names = entries.map(|entry| entry.file_name().to_string_lossy().into_owned());
    Ok(names.filter(|name| name.starts_with("kubewright")).collect())
}

/// It writes each crate to `package` in that build directory, and a registry of them all to `package/tmp-registry`.
pub(crate) fn package(target: &Path) -> Command {
    let mut command = cargo(repository());
    command
        .args(["package", "--allow-dirty", "--package=kubewright*", "--target-dir"])
        .arg(target);
    command
}

#[test]
fn each_package_has_the_licence_a_readme_and_settings_for_its_documentation() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    output(package(scratch.path()).arg("--no-verify"))?;
    let licence = fs::read_to_string(repository().join("LICENSE"))?;
    for name in crates()? {
        let stem = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        let read = |file: &str| {
            let archive = scratch.path().join(format!("package/{stem}.crate"));
            output(
                Command::new("tar")
                    .arg("-xzOf")
                    .arg(archive)
                    .arg(format!("{stem}/{file}")),
            )
        };
        assert_eq!(read("LICENSE")?, licence, "{name}");
        assert!(read("README.md")?.starts_with(&format!("# {name}\n")));
        let manifest = read("Cargo.toml")?;
        let chooses_types = manifest.contains("k8s-openapi/latest");
        assert!(manifest.contains("[package.metadata.docs.rs]"), "{name}");
        assert_eq!(chooses_types, manifest.contains("[dependencies.k8s-openapi]"), "{name}");
    }
    Ok(())
}

#[test]
#[ignore = "it builds each crate alone, which takes minutes; `.ci/run --all` runs this"]
fn each_package_builds_alone_and_with_no_warning() -> Result<()> {
    let mut package = package(&target_directory().join("packages"));
    let report = output(package.env("K8S_OPENAPI_ENABLED_VERSION", "1.37"))?;
    assert_eq!(report.matches("Verifying ").count(), crates()?.len());
    assert!(
        !report.contains("generated 1 warning") && !report.contains(" warnings"),
        "{report}"
    );
    Ok(())
}

#[tokio::test]
async fn the_dependencies_have_known_licences_and_no_new_duplicate() -> Result<()> {
    let mut deny = Command::new(Tool::CARGO_DENY.path().await?);
    deny.current_dir(repository())
        .args(["check", "--hide-inclusion-graph", "bans", "licenses", "sources"]);
    output(&mut deny).map(drop)
}
