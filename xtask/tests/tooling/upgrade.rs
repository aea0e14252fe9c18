//! Moving a generated project from one commit of the framework to another.

use std::fs;
use std::path::Path;

use anyhow::Result;
use xtask::template::{cargo, repository};

use crate::{commit, edit, git, output, refuses, run};

/// `source` is the repository that `project` was generated from.
pub(crate) fn check(project: &Path, source: &Path) -> Result<()> {
    let release = |tag: &str, file: &str, from: &str, to: &str| {
        edit(&source.join("template").join(file), from, to)?;
        edit(&source.join("template/.kubewright/template.txt.liquid"), from, to)?;
        commit(source)?;
        git(source, &format!("tag {tag}"))
    };
    edit(&source.join("crates/kubewright-xtask/assets/Dockerfile"), "ENTRYPOINT", "# Newer.\nENTRYPOINT")?;
    fs::write(source.join("template/NEW.md"), "new")?;
    release("second", "crates/controller/src/{{file}}.rs.liquid", "Each handle is", "Every handle is")?;
    release("third", "crates/controller/src/{{file}}.rs.liquid", "\"main\"", "\"theirs\"")?;
    let upgrade = format!("upgrade --git file://{}", source.display());
    let (reconciler, read) =
        ("crates/controller/src/app.rs", |path: &str| fs::read_to_string(project.join(path)).unwrap());

    edit(&project.join(reconciler), "\"main\"", "\"mine\"")?;
    refuses(project, &upgrade, "commit or stash")?;
    commit(project)?;
    refuses(project, &format!("{upgrade} --rev fourth"), "no tag, branch or commit fourth")?;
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
pub(crate) fn the_framework_can_be_a_git_dependency(project: &Path, url: &str) -> Result<()> {
    for name in ["kubewright", "kubewright-api", "kubewright-test", "kubewright-xtask"] {
        let vendored = format!("path = \"vendor/kubewright/{name}\"");
        edit(&project.join("Cargo.toml"), &vendored, &format!("git = \"{url}\", rev = \"second\""))?;
    }
    fs::remove_dir_all(project.join("vendor"))?;
    output(cargo(project).args(["check", "--workspace"]))?;
    assert!(fs::read_to_string(project.join("Cargo.lock"))?.contains(&format!("source = \"git+{url}")));
    Ok(())
}

/// Building each package again takes minutes, and the vendored copies show that they need no file of another.
#[test]
fn every_framework_crate_can_be_packaged() -> Result<()> {
    let (scratch, mut package) = (tempfile::tempdir()?, cargo(repository()));
    package.args(["package", "--no-verify", "--allow-dirty", "--package=kubewright*", "--target-dir"]);
    assert_eq!(output(package.arg(scratch.path()))?.matches("Packaged ").count(), 10);
    Ok(())
}
