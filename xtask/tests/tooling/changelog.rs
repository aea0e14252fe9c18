//! The upgrade steps, as an author sees them after an old xtask has replaced the framework.

use std::fs;

use anyhow::Result;

use crate::sets::{manifests, project};
use crate::{commit, git};

#[test]
fn manifests_shows_the_steps_until_the_upgrade_is_committed_even_if_nothing_builds() -> Result<()> {
    let lock = "version = 4\n[[package]]\nname = \"kubewright\"\nversion = \"0.2.0\"\n";
    let files = [
        (".kubewright/template.txt", "old"),
        ("Cargo.lock", lock),
        (".gitignore", "target"),
    ];
    let project = project("", &files)?;
    let root = project.path();
    git(root, "init --quiet")?;
    commit(root)?;

    let changelog =
        "## 0.3.0 (unreleased)\n### Upgrade steps\n- Do this.\n## 0.2.0\n### Upgrade steps\n- Done before.\n";
    fs::create_dir_all(root.join("vendor/kubewright"))?;
    fs::write(root.join("vendor/kubewright/CHANGELOG.md"), changelog)?;
    fs::write(root.join(".kubewright/template.txt"), "new")?;
    let main = fs::read(root.join("src/main.rs"))?;
    fs::write(root.join("src/main.rs"), "broken")?;
    let failure = manifests(root, &[]).unwrap_err().to_string();
    fs::write(root.join("src/main.rs"), main)?;
    for report in [failure, manifests(root, &[])?] {
        assert!(
            report.contains("0.3.0:\n\n- Do this.") && !report.contains("Done before"),
            "{report}"
        );
    }
    commit(root)?;
    assert!(!manifests(root, &[])?.contains("Upgrade steps"));
    Ok(())
}
