//! Every way of installing checks who may name a Secret, with no component or value set.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use kubewright_test::{Cluster, eventually};
use kubewright_tools::Tool;
use serde_json::{Value, json};
use xtask::checkout::repository;

use crate::chart::helm;
use crate::manifests::objects;
use crate::sets::{describe, manifests, project};
use crate::{kubectl, our_xtask, output};

/// Its kind names a Secret in `spec.secret`, and it has no webhook.
fn vaults() -> Result<tempfile::TempDir> {
    let project = project("", &[])?;
    let spec = json!({"type": "object", "properties": {"secret": {"type": "string"}}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "vaults.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Vault", "plural": "vaults"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    let field = json!({"path": [{"Field": "spec"}, {"Field": "secret"}], "to": {"Object": ["Secret", "Text"]}});
    let references = json!({
        "group": "example.com", "version": "v1", "plural": "vaults", "is_namespaced": true, "is_hub": true, "fields": [field],
    });
    describe(project.path(), json!({"crds": [crd], "references": [references]}))?;
    manifests(project.path(), &[])?;
    Ok(project)
}

#[tokio::test]
async fn the_base_and_the_chart_refuse_an_editor_a_secret() -> Result<()> {
    let project = vaults()?;
    let cluster = Cluster::start().await?;
    let chart = project.path().join("deploy/chart");
    output(&mut helm(cluster.kubeconfig(), "install it --namespace=default", &chart).await?)?;
    let run = async |line: &str| {
        output(
            kubectl(&cluster)
                .await?
                .current_dir(project.path())
                .args(line.split(' ')),
        )
    };
    run("create rolebinding editor --clusterrole=vaults.example.com-editor --user=editor").await?;
    let vault = "{apiVersion: example.com/v1, kind: Vault, metadata: {name: a}, spec: {secret: payroll}}";
    fs::write(project.path().join("vault.yaml"), format!("---\n{vault}"))?;
    eventually(async || {
        let answer = run("create --as=editor --dry-run=server --validate=false -f vault.yaml").await;
        let text = answer.unwrap_or_else(|error| error.to_string());
        ensure!(text.contains("spec.secret names the Secret payroll"), "{text}");
        Ok(())
    })
    .await?;
    run("create -f vault.yaml").await?;

    let policies = |all: Vec<Value>| {
        let is_ours = |it: &Value| it["metadata"]["name"] == "op-references-v1.vaults.example.com";
        Vec::from_iter(all.into_iter().filter(is_ours).map(|it| it["spec"].clone()))
    };
    let mut kustomize = Command::new(Tool::KUSTOMIZE.path().await?);
    let base = policies(objects(kustomize.arg("build").arg(project.path().join("deploy/base")))?);
    assert_eq!(base.len(), 2);
    for line in [
        "template it",
        "template it --set=singleNamespace=true,rbac.create=false",
    ] {
        let rendered = objects(&mut helm("/dev/null".as_ref(), line, &chart).await?)?;
        assert_eq!(policies(rendered), base, "{line}");
    }
    Ok(())
}

#[test]
fn a_bundle_has_a_webhook_in_place_of_the_policy() -> Result<()> {
    let project = vaults()?;
    let root = project.path();
    for file in ["deploy/package.yaml", "deploy/icon.svg"] {
        fs::copy(repository().join(file), root.join(file))?;
    }
    let mut command = our_xtask();
    command.current_dir(root).env_remove("CARGO_TARGET_DIR");
    output(command.args(["bundle", "--image=example.com/op:1", "--version=1.0.0"]))?;
    let csv = root.join("deploy/olm/bundles/1.0.0/manifests/op.v1.0.0.clusterserviceversion.yaml");
    let csv: Value = serde_saphyr::from_str(&fs::read_to_string(csv)?)?;
    let hook = &csv["spec"]["webhookdefinitions"][0];
    assert_eq!(hook["webhookPath"], "/validate-references-v1.vaults.example.com");
    assert_eq!(hook["failurePolicy"], "Fail");
    let install = csv["spec"]["install"].to_string();
    assert!(install.contains("OPERATOR_WEBHOOK_BIND_ADDRESS") && install.contains("bypass"));
    Ok(())
}
