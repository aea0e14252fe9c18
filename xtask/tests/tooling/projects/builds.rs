//! What a project compiles, and where its framework comes from.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;
use xtask::checkout::{cargo, files, repository};

use super::project::{Project, refuses, run};
use crate::{edit, output, packages, xtask};

/// The libraries of other packages than the project's that this command needs, whether or not they have been built before.
fn libraries(project: &Path, line: &str) -> Result<BTreeSet<String>> {
    let built = cargo(project)
        .args(line.split(' '))
        .arg("--message-format=json")
        .output()?;
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = serde_json::Deserializer::from_slice(&built.stdout)
        .into_iter::<Value>()
        .flatten();
    let is_a_dependency = |it: &Value| {
        let is_the_projects = it["package_id"]
            .as_str()
            .is_some_and(|id| id.contains("my-operator") && !id.contains("vendor"));
        it["reason"] == "compiler-artifact" && it["target"]["kind"][0] == "lib" && !is_the_projects
    };
    let file = |it: Value| Some(it["filenames"][0].as_str()?.rsplit('/').next()?.to_owned());
    Ok(messages.filter(is_a_dependency).filter_map(file).collect())
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run` runs this"]
async fn one_build_serves_every_command_and_has_only_what_they_use() -> Result<()> {
    let project = &Project::new().await?;
    // These two are what `cargo xtask` and `cargo run` build.
    let mut first = libraries(project, "build --bin=xtask")?;
    first.extend(libraries(project, "build --bin=my-operator")?);
    let has = |name: &str| first.iter().any(|file| file.starts_with(&format!("lib{name}-")));
    assert!(has("kubewright_runtime") && has("kubewright_plane"));
    for unused in ["cel", "kubewright_test", "oci_spec", "reqwest", "toml_edit"] {
        assert!(!has(unused), "{unused}");
    }
    for line in ["build", "test --no-run", "test --no-run --workspace --all-features"] {
        let further = Vec::from_iter(
            libraries(project, line)?
                .into_iter()
                .filter(|file| !first.contains(file)),
        );
        let is_the_test_kit = |file: &String| line.starts_with("test") && file.starts_with("libkubewright_test-");
        assert!(
            further.iter().all(is_the_test_kit),
            "`cargo {line}` also builds {further:?}"
        );
    }
    assert!(output(cargo(project).args(["run", "--", "--help"]))?.contains("Usage: my-operator"));
    assert!(!run(project, "manifests --check")?.contains("warning"));

    // The parser of CEL comes with the first rule, in the version that is locked.
    assert!(fs::read_to_string(project.join("Cargo.lock"))?.contains("name = \"kube-cel\""));
    let rule = "#[rule(\"self.replica > 0\")]\npub struct AppSpec";
    edit(&project.join("crates/api/src/v1/app.rs"), "pub struct AppSpec", rule)?;
    refuses(project, "manifests", "does not compile")
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn a_project_takes_the_packages_from_a_registry_by_version_and_reconciles() -> Result<()> {
    let project = &Project::generate("my-operator", &["kind=WebSite", "framework=registry"]).await?;
    let manifest = fs::read_to_string(project.join("Cargo.toml"))?;
    assert!(
        manifest.contains(concat!("\nkubewright = \"", env!("CARGO_PKG_VERSION"))) && !project.join("vendor").exists()
    );
    let scratch = tempfile::tempdir()?;
    output(packages::package(scratch.path()).arg("--no-verify"))?;
    serve(&scratch.path().join("package/tmp-registry"), project)?;

    run(project, "manifests")?;
    let lock = fs::read_to_string(project.join("Cargo.lock"))?;
    assert!(lock.contains("source = \"registry+https://packages.invalid"), "{lock}");
    let mut dev = xtask(project);
    dev.arg("dev");
    xtask::demo::show_sample(dev, project)
}

/// Has the project look for our crates in this registry, and for all others where it did.
fn serve(registry: &Path, project: &Path) -> Result<()> {
    let lock = fs::read_to_string(repository().join("Cargo.lock"))?;
    let usual = lock
        .split("source = \"registry+")
        .nth(1)
        .and_then(|rest| rest.split('"').next());
    for path in files(registry, "index")?.into_iter().map(|path| registry.join(path)) {
        let mut entry: Value = serde_json::from_slice(&fs::read(&path)?)?;
        for dependency in entry["deps"].as_array_mut().context("it is no entry")? {
            let is_ours = dependency["name"]
                .as_str()
                .is_some_and(|name| name.starts_with("kubewright"));
            dependency["registry"] = usual.filter(|_| !is_ours).into();
        }
        fs::write(path, entry.to_string())?;
    }
    let settings = project.join(".cargo/config.toml");
    let mut text = fs::read_to_string(&settings)?;
    text += &format!(
        "[registries.ours]\nindex = 'https://packages.invalid'\n\
         [source.ours]\nregistry = 'https://packages.invalid'\nreplace-with = 'files'\n\
         [source.files]\nlocal-registry = '{}'\n[patch.crates-io]\n",
        registry.display()
    );
    for name in ["kubewright", "kubewright-api", "kubewright-test", "kubewright-xtask"] {
        text += &format!(
            "{name} = {{ version = '{}', registry = 'ours' }}\n",
            env!("CARGO_PKG_VERSION")
        );
    }
    Ok(fs::write(settings, text)?)
}
