//! What `manifests` does for sets of manifests and for sites. The operator here only prints a description from a file.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use kubewright_test::Cluster;
use kubewright_tools::Tool;
use serde_json::{Value, json};

use crate::{our_xtask, output};

pub(crate) fn project(settings: &str, files: &[(&str, &str)]) -> Result<tempfile::TempDir> {
    let directory = tempfile::tempdir()?;
    let manifest = format!(
        "[package]\nname = \"op\"\nedition = \"2024\"\n[workspace.metadata.kubewright]\noperator = \"op\"\n{settings}"
    );
    let main = r#"fn main() { print!("{}", std::fs::read_to_string("description.json").unwrap()) }"#;
    for (name, text) in [("Cargo.toml", &*manifest), ("src/main.rs", main)].iter().chain(files) {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, text)?;
    }
    describe(directory.path(), json!({}))?;
    Ok(directory)
}

pub(crate) fn describe(project: &Path, mut description: Value) -> Result<()> {
    description["format"] = 1.into();
    description["name"] = "op".into();
    description["domain"] = "example.com".into();
    for list in ["crds", "rules", "certificate_rules", "webhooks", "finalizers"] {
        description.as_object_mut().unwrap().entry(list).or_insert(json!([]));
    }
    Ok(fs::write(project.join("description.json"), description.to_string())?)
}

pub(crate) fn manifests(project: &Path, flags: &[&str]) -> Result<String> {
    let mut command = our_xtask();
    command.current_dir(project).env_remove("CARGO_TARGET_DIR");
    output(command.arg("manifests").args(flags))
}

#[test]
fn charts_and_kustomizations_are_rendered_and_checked() -> Result<()> {
    let settings =
        r#"render = [{output = "a.yaml", kustomize = "k"}, {output = "b.yaml", helm = "c", values = ["v.yaml"]}]"#;
    let template = "{apiVersion: v1, kind: Pod, metadata: {name: {{ .Values.name }} }, spec: {mode: 0644}}\n---\n\
                    {apiVersion: batch/v1, kind: Job, metadata: {name: certs, annotations: {helm.sh/hook: pre-install}}}\n---\n\
                    {apiVersion: batch/v1, kind: Job, metadata: {name: wipe, annotations: {helm.sh/hook: pre-delete}}}";
    let files = [
        ("k/kustomization.yaml", "configMapGenerator: [{name: settings}]"),
        ("c/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}"),
        ("c/templates/all.yaml", template),
        ("v.yaml", "name: first"),
    ];
    let project = project(settings, &files)?;
    let root = project.path();
    assert!(manifests(root, &[])?.contains("the Job wipe is a Helm hook"));
    assert!(fs::read_to_string(root.join("a.yaml"))?.contains("name: settings-"));
    let chart = fs::read_to_string(root.join("b.yaml"))?;
    assert!(
        chart.contains("name: first")
            && chart.contains("mode: 420")
            && chart.contains("certs")
            && !chart.contains("wipe"),
        "{chart}"
    );
    manifests(root, &["--check"])?;

    fs::write(root.join("v.yaml"), "name: second")?;
    assert!(
        manifests(root, &["--check"])
            .unwrap_err()
            .to_string()
            .contains("+  name: second")
    );
    let random = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: x{{ randAlpha 20 }} }}";
    fs::write(root.join("c/templates/all.yaml"), random)?;
    assert!(
        manifests(root, &[])
            .unwrap_err()
            .to_string()
            .contains("the Secret s differs each time")
    );
    Ok(())
}

#[test]
fn a_kind_cannot_vanish_unrecorded_and_a_site_gets_its_rbac() -> Result<()> {
    let project = project("", &[])?;
    let root = project.path();
    let kind = |is_retired: bool| json!([{"controller": "c", "kind": "Job.batch", "is_retired": is_retired}]);
    let rule = json!({"reach": "watched", "group": "batch", "resource": "jobs", "names": [], "verbs": ["patch"]});
    describe(
        root,
        json!({"shipped_kinds": kind(false), "remote_rules": [{"site": "member", "rules": [rule]}]}),
    )?;
    manifests(root, &[])?;
    let remote = fs::read_to_string(root.join("deploy/remote/member.yaml"))?;
    assert!(
        remote.contains("name: op-remote-member\n") && remote.contains("- jobs"),
        "{remote}"
    );
    assert!(!fs::read_to_string(root.join("deploy/base/rbac.yaml"))?.contains("jobs"));

    describe(root, json!({}))?;
    for flags in [&["--check"][..], &[]] {
        let error = manifests(root, flags).unwrap_err().to_string();
        assert!(
            error.contains("c Job.batch") && error.contains("ManifestOptions::retired"),
            "{error}"
        );
    }
    describe(root, json!({"shipped_kinds": kind(true)}))?;
    manifests(root, &[])?;
    assert!(!root.join("deploy/remote").exists());
    Ok(())
}

#[test]
fn the_stored_form_of_the_shipped_kinds_is_fixed() -> Result<()> {
    let project = project("", &[])?;
    let root = project.path();
    let kinds = json!([
        {"controller": "c", "kind": "Job.batch", "is_retired": true},
        {"controller": "c", "site": "member", "kind": "Service", "is_retired": false},
    ]);
    describe(root, json!({"shipped_kinds": kinds}))?;
    manifests(root, &[])?;
    let record = fs::read_to_string(root.join("deploy/shipped-kinds.txt"))?;
    assert!(
        record.ends_with("\nc Job.batch retired\nc/member Service\n"),
        "{record}"
    );
    Ok(())
}

#[tokio::test]
async fn the_chart_drops_the_rights_of_a_watch_that_is_turned_off() -> Result<()> {
    let project = project("", &[])?;
    let rule = |resource: &str, switch: Option<&str>| json!({"reach": "watched", "group": "", "resource": resource, "names": [], "verbs": ["watch"], "switch": switch});
    let rules = [
        rule("secrets", Some("secrets")),
        rule("configmaps", Some("configmaps")),
        rule("pods", None),
    ];
    describe(project.path(), json!({"rules": rules}))?;
    manifests(project.path(), &[])?;
    let helm = Tool::HELM.path().await?;
    let render = |values: &str| {
        let mut command = Command::new(&helm);
        command.current_dir(project.path()).env("KUBECONFIG", "/dev/null");
        output(command.args(["template", "deploy/chart", "--set", values]))
    };
    let has = |text: &str| ["- secrets", "- configmaps", "- pods", "OPERATOR_NO_WATCH"].map(|it| text.contains(it));
    assert_eq!(has(&render("replicas=1")?), [true, true, true, false]);
    assert_eq!(has(&render("noWatch={secrets}")?), [false, true, true, true]);
    assert!(render("noWatch={pods}").unwrap_err().to_string().contains("noWatch"));
    Ok(())
}

#[tokio::test]
async fn the_commands_in_a_sites_file_make_a_kubeconfig_with_a_lasting_token() -> Result<()> {
    let project = project("", &[])?;
    let rule = json!({"reach": "watched", "group": "batch", "resource": "jobs", "names": [], "verbs": ["list"]});
    describe(
        project.path(),
        json!({"remote_rules": [{"site": "member", "rules": [rule]}]}),
    )?;
    manifests(project.path(), &[])?;
    let file = fs::read_to_string(project.path().join("deploy/remote/member.yaml"))?;
    let commands = Vec::from_iter(file.lines().filter_map(|line| line.strip_prefix("#   "))).join("\n");
    let cluster = Cluster::start().await?;
    let script = format!(
        "kubectl() {{ \"$KUBECTL\" \"$@\"; }}\nkubectl apply -f deploy/remote/member.yaml\n{commands}\n\
         kubectl --kubeconfig kubeconfig auth whoami\nkubectl --kubeconfig kubeconfig get jobs -A"
    );
    let mut shell = Command::new("sh");
    shell.current_dir(project.path()).args(["-ec", &script]);
    let said = output(
        shell
            .env("KUBECTL", Tool::KUBECTL.path().await?)
            .env("KUBECONFIG", cluster.kubeconfig()),
    )?;
    assert!(
        said.contains("system:serviceaccount:op-system:op-remote-member"),
        "{said}"
    );
    assert!(!fs::read_to_string(project.path().join("kubeconfig"))?.contains("client-key"));
    Ok(())
}
