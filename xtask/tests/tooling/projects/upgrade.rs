//! Moving a generated project from one commit of the framework to another.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use xtask::checkout::{cargo, repository, target_directory};

use super::live::Live;
use super::project::{Project, generate, generate_from, published_snapshot, refuses, run};
use crate::{FIRST_RELEASE, SECOND_RELEASE, commit, edit, git, our_xtask, output, release};

const KIND: &str = "crates/api/src/v1/app.rs";
const RECONCILER: &str = "crates/controller/src/app.rs";

fn generate_with(release_commit: &str, parent: &Path, answers: &[&str]) -> Result<PathBuf> {
    let source = release(release_commit)?;
    generate_from(
        &["--path", source.path().to_str().unwrap()],
        parent,
        "my-operator",
        answers,
    )
}

/// Has the project write its manifests, and keeps the xtask that did so. Building it again for each upgrade takes minutes.
fn own_xtask(project: &Path) -> Result<PathBuf> {
    run(project, "manifests")?;
    commit(project)?;
    let copy = project.with_file_name("old-xtask");
    fs::copy(target_directory().join("debug/xtask"), &copy)?;
    Ok(copy)
}

/// The author's Rust must stay as it is. The selector of the project's Deployment is in it.
fn upgrade_with(old_xtask: &Path, project: &Path) -> Result<()> {
    let rust = || [RECONCILER, KIND, "crates/api/src/lib.rs"].map(|path| fs::read_to_string(project.join(path)).ok());
    let as_written = rust();
    let mut upgrade = Command::new(old_xtask);
    for (name, value) in cargo(project).get_envs() {
        match value {
            Some(value) => upgrade.env(name, value),
            None => upgrade.env_remove(name),
        };
    }
    let report = output(
        upgrade
            .current_dir(project)
            .args(["upgrade", "--path"])
            .arg(repository()),
    )?;
    assert!(report.contains("Upgrade steps for Kubewright 0.3.0:"), "{report}");
    assert_eq!(rust(), as_written);
    assert!(project.join("AGENTS.md").exists() && !project.join("crates/api/src/v1/app").exists());
    assert!(!project.join("crates/controller/src/app").exists());
    assert!(fs::read_to_string(project.join("Cargo.toml"))?.contains("\"v1_34\""));
    let runtime = "kubewright-runtime/src/lib.rs";
    assert_eq!(
        fs::read(project.join("vendor/kubewright").join(runtime))?,
        fs::read(repository().join("crates").join(runtime))?
    );
    Ok(())
}

/// The project's own vendored xtask does the upgrade, as it would for its author.
#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn a_project_of_the_first_release_upgrades_to_this_one_and_passes_its_checks() -> Result<()> {
    let project = &Project::made_by(|parent| generate_with(FIRST_RELEASE, parent, &[])).await?;
    assert!(!project.join("vendor/kubewright/kubewright-internal").exists());
    let old_xtask = own_xtask(project)?;
    let live = Live::start(project).await?;
    upgrade_with(&old_xtask, project)?;
    live.roll_out(project).await?;

    git(project, "reset --hard")?;
    edit(&project.join(RECONCILER), "\"main\"", "\"mine\"")?;
    edit(&project.join(KIND), "The container image to run.", "Mine.")?;
    commit(project)?;
    upgrade_with(&old_xtask, project)?;
    commit(project)?;
    let again = run(project, &format!("upgrade --dry-run --path {}", repository().display()))?;
    assert!(!again.contains("+++") && !again.contains("Upgrade steps"), "{again}");
    let report = run(project, "test")?;
    assert!(report.contains("4 passed"), "{report}");
    Ok(())
}

#[tokio::test]
#[ignore = "it builds a project; `.ci/run --all` runs this"]
async fn the_xtask_of_the_second_release_upgrades_a_project_of_either() -> Result<()> {
    let project = &Project::made_by(|parent| generate_with(SECOND_RELEASE, parent, &["kubernetes=1.34"])).await?;
    let old_xtask = own_xtask(project)?;
    let live = Live::start(project).await?;
    upgrade_with(&old_xtask, project)?;
    live.roll_out(project).await?;
    let report = run(project, "test")?;
    assert!(report.contains("4 passed"), "{report}");

    // A project that went from 0.1.0 to 0.2.0 still has the first reconciler, and no version of Kubernetes.
    let parent = tempfile::tempdir()?;
    let answers = ["reconciler=first", "kubernetes=default"];
    let older = &generate_with(SECOND_RELEASE, parent.path(), &answers)?;
    assert!(fs::read_to_string(older.join(RECONCILER))?.contains("const POD_LABEL"));
    commit(older)?;
    upgrade_with(&old_xtask, older)
}

/// These are the answers that the xtask of 0.1.0 gives.
#[test]
#[ignore = "it needs cargo-generate; `.ci/run` runs this"]
fn a_new_project_with_every_name_given_gets_the_usual_reconciler_and_the_newest_types() -> Result<()> {
    let parents = [tempfile::tempdir()?, tempfile::tempdir()?];
    let answers = ["group=a.example.com", "kind=App", "plural=apps"];
    let usual = generate(parents[0].path(), "my-operator", &answers[..2])?;
    let project = generate(parents[1].path(), "my-operator", &answers)?;
    commit(&project)?;
    // This compiler fails, so that nothing is built.
    let mut manifests = our_xtask();
    manifests.current_dir(&project).env("RUSTC_WRAPPER", "false");
    assert!(output(manifests.arg("manifests")).is_err());
    assert!(!project.join("crates/controller/src/app").exists());
    for path in [KIND, RECONCILER, "Cargo.toml"] {
        assert_eq!(
            fs::read_to_string(project.join(path))?,
            fs::read_to_string(usual.join(path))?
        );
    }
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
    let reconciler = source.join("template/crates/controller/src/{{file}}.rs.liquid");
    edit(&reconciler, "Each handle is", "Every handle is")?;
    let steps = "## 9.0.0\n### Upgrade steps\n- Do this.\n## 0.2.0";
    edit(&source.join("CHANGELOG.md"), "## 0.2.0", steps)?;
    release("second", "README.md.liquid", "## Grow it", "## Grow it more")?;
    release("third", "README.md.liquid", "## Ship it", "## Theirs")?;
    let upgrade = format!("upgrade --git {url}");
    let readme = "README.md";
    let read = |path: &str| fs::read_to_string(project.join(path)).unwrap();

    edit(&project.join(readme), "## Ship it", "## Mine")?;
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

    for flags in ["--rev second --dry-run", "--rev second"] {
        let report = run(project, &format!("{upgrade} {flags}"))?;
        assert_eq!(report.matches("- Do this.").count(), 1, "{report}");
    }
    assert!(read(readme).contains("## Grow it more") && read(readme).contains("## Mine"));
    assert!(
        read(RECONCILER).contains("Each handle is"),
        "the author's Rust is theirs"
    );
    assert!(read("Dockerfile").contains("# Newer.") && read("NEW.md") == "new");
    commit(project)?;
    let changed = git(project, "show --name-only --format=")?;
    assert_eq!(changed.lines().count(), 7, "{changed}");
    vendor_edit_is_refused()?;

    let from_checkout = format!("upgrade --path {}", source.display());
    assert!(run(project, &format!("{from_checkout} --dry-run"))?.contains("+<<<<<<< yours"));
    assert!(format!("{:#}", run(project, &from_checkout).unwrap_err()).contains("resolve the conflicts"));
    assert!(git(project, "status --porcelain")?.contains(&format!("UU {readme}")));
    assert!(read(readme).contains(">>>>>>> template"));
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
