//! `cargo xtask crd lint` and `diff`, outside any project.

use std::fs::{self, File};

use anyhow::Result;
use serde_json::{Value, json};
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

/// Runs `crd` on files that have these texts, and returns the exit status and all that it printed.
fn judge(command: &str, texts: &[&str]) -> Result<(Option<i32>, String)> {
    let scratch = tempfile::tempdir()?;
    let mut xtask = our_xtask();
    xtask.current_dir(&scratch).args(["crd", command]);
    for (index, text) in texts.iter().enumerate() {
        fs::write(scratch.path().join(format!("{index}.yaml")), text)?;
        xtask.arg(format!("{index}.yaml"));
    }
    let output = xtask.output()?;
    Ok((
        output.status.code(),
        String::from_utf8([output.stdout, output.stderr].concat())?,
    ))
}

fn with_spec(spec: Value) -> String {
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "as.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Cluster",
            "names": {"kind": "A", "plural": "as"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    crd.to_string()
}

#[test]
fn diff_says_when_a_side_is_not_a_crd() -> Result<()> {
    let good = with_spec(json!({"type": "integer", "maximum": 1500}));
    let quoted = with_spec(json!({"type": "integer", "maximum": "1500"}));
    let unserved = good.replace(r#""served":true,"#, "");
    for (old, new, status, words) in [
        (
            &good,
            &quoted,
            1,
            "maximum: the new side is not a valid CRD: it must be a number",
        ),
        (
            &quoted,
            &quoted.replace(r#""maximum":"1500","#, ""),
            0,
            "the old side is not a valid CRD",
        ),
        (&unserved, &unserved, 0, "served: on the new side it is missing"),
    ] {
        let (code, text) = judge("diff", &[old, new])?;
        assert!(code == Some(status) && text.contains(words), "{text}");
    }
    Ok(())
}

#[test]
fn input_that_would_take_gigabytes_is_refused() -> Result<()> {
    let small_objects = format!(r#"{{"kind":"ConfigMap","x":[{}0]}}"#, r#"{"a":1},"#.repeat(31 << 17));
    let (code, text) = judge("lint", &[&small_objects])?;
    assert!(code == Some(2) && text.contains("768 MiB of memory"), "{text}");
    Ok(())
}

#[test]
fn no_library_speaks_to_the_user() -> Result<()> {
    let ruled = |rule: String| {
        with_spec(json!({"type": "integer", "default": 1, "x-kubernetes-validations": [{"rule": rule}]}))
    };
    for (input, words) in [
        (
            ruled(format!("{}self{} > 0", "(".repeat(300), ")".repeat(300))),
            "nested too deeply",
        ),
        (
            ruled(format!("{}self{} == []", "[".repeat(5000), "]".repeat(5000))),
            "nested too deeply",
        ),
        (ruled("self >".to_owned()), "column 7"),
        (ruled("self == 'a".to_owned()), "column 9"),
        (
            with_spec(json!({"type": "object", "properties": []})),
            "it must be an object",
        ),
        ("a: 1\na: 2\n".to_owned(), "duplicate mapping key `a`"),
    ] {
        let (code, text) = judge("lint", &[&input])?;
        let is_plain = text.len() < 500 && !["panicked", "Policy", "Error", "::"].iter().any(|it| text.contains(it));
        assert!(code > Some(0) && text.contains(words) && is_plain, "{text:.2000}");
    }
    Ok(())
}
