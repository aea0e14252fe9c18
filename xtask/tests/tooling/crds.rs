//! `cargo xtask crd lint` and `diff`, outside any project.

use std::fs::{self, File};

use anyhow::Result;
use serde_json::Value;
use xtask::checkout::repository;

use crate::{commit, edit, git, our_xtask};

#[test]
fn lint_and_diff_give_findings_and_exit_statuses() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let root = scratch.path();
    let crd = scratch.path().join("crds/a.yaml");
    fs::create_dir(root.join("crds"))?;
    fs::copy(repository().join("crds/webapps.demo.example.com.yaml"), &crd)?;
    git(root, "init --quiet")?;
    commit(root)?;
    let expect = |line: &str, status: i32, expected: &str| {
        let mut command = our_xtask();
        let output = command
            .current_dir(root)
            .arg("crd")
            .args(line.split(' '))
            .stdin(File::open(&crd)?)
            .output()?;
        let text = String::from_utf8([&*output.stdout, &output.stderr].concat())?;
        assert!(
            output.status.code() == Some(status) && text.contains(expected),
            "{line}: {}\n{text}",
            output.status
        );
        anyhow::Ok(output.stdout)
    };
    expect("lint crds", 0, "")?;
    expect("diff HEAD crds", 0, "")?;
    expect("lint absent.yaml", 2, "absent.yaml")?;
    expect("diff nonesuch crds", 2, "nonesuch")?;

    edit(&crd, " port:\n", " harbour:\n")?;
    let report = String::from_utf8(expect("diff HEAD crds", 1, "spec.port")?)?;
    let json: Value = serde_json::from_slice(&expect("diff HEAD crds --format json", 1, "")?)?;
    assert!(json.to_string().contains("spec.port"), "{json}");
    fs::write(root.join("accepted.txt"), report)?;
    expect("diff HEAD crds --accept accepted.txt", 0, "")?;

    edit(&crd, "type: integer", "type: int")?;
    expect("lint -", 1, "spec.replicas").map(drop)
}
