//! The record of what was shipped. The operator here only prints a description from a file.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};

use crate::sets::{describe, manifests, project};
use crate::{git, our_xtask};

const RECORD: &str = "deploy/shipped-kinds.txt";

fn kind(controller: &str, kind: &str, other_namespaces: bool, is_retired: bool) -> Value {
    json!({"controller": controller, "kind": kind, "other_namespaces": other_namespaces, "is_retired": is_retired})
}

#[test]
fn what_vanishes_is_refused_with_the_line_to_add_until_it_is_retired_or_forgotten() -> Result<()> {
    let project = project("", &[])?;
    let root = project.path();
    let build = |controller: Value, kinds: &[Value]| {
        describe(root, json!({"controllers": [controller], "shipped_kinds": kinds}))?;
        manifests(root, &[])
    };
    let refusal = |result: Result<String>, lines: &[&str]| {
        let error = result.unwrap_err().to_string();
        assert!(lines.iter().all(|line| error.contains(line)), "{error}");
        assert_eq!(
            error.matches("Nothing would look after").count(),
            lines.len(),
            "{error}"
        );
    };
    let cleanups = ["example.com/op-dns", "old.example.org/finalizer"];
    build(
        json!({"name": "share", "kind": "Share.example.com", "cleanups": cleanups, "fields": ["Pod"]}),
        &[
            kind("share", "ConfigMap", true, false),
            kind("share", "Job.batch", false, false),
        ],
    )?;
    let first = fs::read_to_string(root.join(RECORD))?;
    let lines = "\nshare controller of Share.example.com\nshare cleanup example.com/op-dns\nshare cleanup old.example.org/finalizer\n\
                 share fields of Pod\nshare ConfigMap\nshare ConfigMap in other namespaces\nshare Job.batch\n";
    assert!(first.ends_with(lines), "{first}");
    let as_saved = format!(
        "\u{feff}{}",
        first
            .replace("Job.batch", " Job.batch  # since 1.2")
            .replace('\n', "\r\n")
    );
    fs::write(root.join(RECORD), as_saved)?;

    let mut renamed = json!({"name": "shares", "kind": "Share.example.com"});
    let mut kinds = vec![kind("shares", "ConfigMap", false, false)];
    refusal(
        build(renamed.clone(), &kinds),
        &[r#"`setup.renamed_from("share");` to the setup of `shares`"#],
    );
    renamed["former_names"] = json!(["share"]);
    refusal(
        build(renamed.clone(), &kinds),
        &[
            r#"setup.retired_finalizer("dns");"#,
            r#"setup.retired_finalizer_named("old.example.org/finalizer");"#,
            "setup.fields::<Pod>(",
            "setup.retired_with::<ConfigMap>(kubewright::OwnedOptions::default().other_namespaces());",
            "in the setup of `shares`, add `setup.retired::<Job>();` \
             (with `#[derive(Handles)]`, that is `#[setup(retired::<Job>())]` on the struct)",
        ],
    );
    (renamed["retired_cleanups"], renamed["fields"]) = (json!(cleanups), json!(["Pod"]));
    kinds.extend([
        kind("shares", "ConfigMap", true, true),
        kind("shares", "Job.batch", false, true),
    ]);
    build(renamed, &kinds)?;
    manifests(root, &["--check"])?;

    let other = json!({"name": "web", "kind": "Web.example.com"});
    let stand_ins =
        ["share", "shares"].map(|it| format!(r#".controller("{it}", |_| kubewright::Retired::<Share>::default())"#));
    refusal(build(other, &[]), &[&stand_ins[0], &stand_ins[1]]);
    assert!(manifests(root, &["--forget"])?.contains("Forgetting shares Job.batch"));
    assert!(!fs::read_to_string(root.join(RECORD))?.contains("share"));

    fs::write(root.join(RECORD), first + "<<<<<<< HEAD\n")?;
    let error = manifests(root, &["--forget"]).unwrap_err().to_string();
    assert!(error.contains("`<<<<<<< HEAD`, which is no entry"), "{error}");
    Ok(())
}

#[test]
fn a_comparison_that_cannot_be_made_exits_with_two() -> Result<()> {
    let project = project("", &[])?;
    let root = project.path();
    git(root, "init --quiet")?;
    git(root, "commit --quiet --allow-empty --message=a")?;
    for (revision, expected) in [
        ("v9", "git knows no commit `v9`"),
        ("HEAD", "HEAD does not have this project yet"),
    ] {
        let mut command = our_xtask();
        let ended = command
            .current_dir(root)
            .env_remove("CARGO_TARGET_DIR")
            .args(["compare", revision])
            .output()?;
        let said = String::from_utf8(ended.stderr)?;
        assert!(ended.status.code() == Some(2) && said.contains(expected), "{said}");
    }
    Ok(())
}
