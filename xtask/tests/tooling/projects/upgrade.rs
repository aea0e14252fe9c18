//! Moving a generated project from one commit of the framework to another.

use std::fs;

use anyhow::Result;
use xtask::checkout::{cargo, repository};

use super::project::{Project, generate_from, published_snapshot, refuses, run};
use crate::{commit, edit, first_release, git, output};

/// The project's own vendored xtask does the upgrade, as it would for its author.
#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn a_project_of_the_first_release_upgrades_to_this_one_and_passes_its_checks() -> Result<()> {
    let release = first_release()?;
    let source = ["--path", release.path().to_str().unwrap()];
    let project = &Project::made_by(|parent| generate_from(&source, parent, "my-operator", &[])).await?;
    assert!(!project.join("vendor/kubewright/kubewright-internal").exists());
    let reconciler = project.join("crates/controller/src/app.rs");
    edit(&reconciler, "\"main\"", "\"mine\"")?;
    let as_written = fs::read_to_string(&reconciler)?;
    run(project, "manifests")?;
    commit(project)?;

    run(project, &format!("upgrade --path {}", repository().display()))?;
    let runtime = "kubewright-runtime/src/lib.rs";
    assert_eq!(
        fs::read(project.join("vendor/kubewright").join(runtime))?,
        fs::read(repository().join("crates").join(runtime))?
    );
    assert_eq!(
        fs::read_to_string(&reconciler)?,
        as_written,
        "the selector cannot change"
    );
    commit(project)?;
    let again = run(project, &format!("upgrade --dry-run --path {}", repository().display()))?;
    assert!(!again.contains("app.rs"), "{again}");
    let report = run(project, "test")?;
    assert!(report.contains("4 passed"), "{report}");
    Ok(())
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn an_upgrade_merges_the_templates_changes_and_keeps_the_authors() -> Result<()> {
    let (source, url) = published_snapshot()?;
    let source = source.path();
    let project = Project::made_by(|parent| generate_from(&["--git", &url], parent, "my-operator", &[])).await?;
    let project = &project.with_manifests()?;
    let release = |tag: &str, file: &str, from: &str, to: &str| {
        edit(&source.join("template").join(file), from, to)?;
        edit(&source.join("template/.kubewright/template.txt.liquid"), from, to)?;
        commit(source)?;
        git(source, &format!("tag {tag}"))
    };
    edit(
        &source.join("crates/kubewright-xtask/assets/Dockerfile"),
        "ENTRYPOINT",
        "# Newer.\nENTRYPOINT",
    )?;
    fs::write(source.join("template/NEW.md"), "new")?;
    release(
        "second",
        "crates/controller/src/{{file}}.rs.liquid",
        "Each handle is",
        "Every handle is",
    )?;
    release(
        "third",
        "crates/controller/src/{{file}}.rs.liquid",
        "\"main\"",
        "\"theirs\"",
    )?;
    let upgrade = format!("upgrade --git {url}");
    let reconciler = "crates/controller/src/app.rs";
    let read = |path: &str| fs::read_to_string(project.join(path)).unwrap();

    edit(&project.join(reconciler), "\"main\"", "\"mine\"")?;
    refuses(project, &upgrade, "commit or stash")?;
    commit(project)?;
    refuses(
        project,
        &format!("{upgrade} --rev fourth"),
        "no tag, branch or commit fourth",
    )?;
    let vendor_edit_is_refused = || {
        edit(&project.join("vendor/kubewright/LICENSE"), "Apache", "Mine")?;
        commit(project)?;
        refuses(project, &upgrade, "--force:\nvendor/kubewright/LICENSE\n")?;
        git(project, "reset --hard HEAD~")
    };
    vendor_edit_is_refused()?;

    run(project, &format!("{upgrade} --rev second"))?;
    assert!(read(reconciler).contains("Every handle is") && read(reconciler).contains("\"mine\""));
    assert!(read("Dockerfile").contains("# Newer.") && read("NEW.md") == "new");
    commit(project)?;
    let changed = git(project, "show --name-only --format=")?;
    assert_eq!(changed.lines().count(), 6, "{changed}");
    vendor_edit_is_refused()?;

    let from_checkout = format!("upgrade --path {}", source.display());
    assert!(run(project, &format!("{from_checkout} --dry-run"))?.contains("+<<<<<<< yours"));
    assert!(format!("{:#}", run(project, &from_checkout).unwrap_err()).contains("resolve the conflicts"));
    assert!(git(project, "status --porcelain")?.contains(&format!("UU {reconciler}")));
    assert!(read(reconciler).contains(">>>>>>> template"));
    git(project, "reset --hard")?;
    assert_eq!(git(project, "status --porcelain")?, "");
    Ok(())
}

/// The steps in `docs/projects.md`.
#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn the_framework_can_be_a_git_dependency() -> Result<()> {
    let (source, url) = published_snapshot()?;
    git(source.path(), "tag second")?;
    let project = &Project::generate("my-operator", &[]).await?;
    for name in ["kubewright", "kubewright-api", "kubewright-test", "kubewright-xtask"] {
        let vendored = format!("path = \"vendor/kubewright/{name}\"");
        edit(
            &project.join("Cargo.toml"),
            &vendored,
            &format!("git = \"{url}\", rev = \"second\""),
        )?;
    }
    fs::remove_dir_all(project.join("vendor"))?;
    output(cargo(project).args(["check", "--workspace"]))?;
    assert!(fs::read_to_string(project.join("Cargo.lock"))?.contains(&format!("source = \"git+{url}")));
    Ok(())
}
