//! `crds/`, `deploy/base` and `deploy/components`.

use anyhow::Result;
use kubewright_install::protection::{self, protected};
use kubewright_install::{Component, Install};
use kubewright_internal::description::Description;
use serde_json::{Value, json};

use super::Files;
use crate::yaml;

const VARIABLE: &str = "OPERATOR_NAMESPACE";

pub(super) fn add(files: &mut Files, description: &Description) -> Result<()> {
    let namespace = description.names().namespace();
    let variable = format!("$({VARIABLE})");
    let install = Install {
        embedded_namespace: &variable,
        ..Install::new(description, &namespace)
    };
    let mut base = Directory::new(files, "deploy/base");
    base.resources("namespace.yaml", &[protected(install, install.namespace_object())])?;
    base.resources("deletion-protection.yaml", &protection::policy(install))?;
    base.resources("rbac.yaml", &install.rbac())?;
    base.resources("reference-policies.yaml", &install.reference_policies())?;
    base.resources("user-roles.yaml", &install.user_roles())?;
    base.resources("operator.yaml", &install.workload())?;
    base.resources("webhooks.yaml", &install.webhook_configurations())?;
    if !description.webhooks.is_empty() {
        // When an overlay renames the Namespace, the webhooks' selectors must follow.
        let selectors = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"]
            .map(|kind| json!({"kind": kind, "path": "webhooks/namespaceSelector/matchExpressions/values"}));
        base.configuration(json!({"nameReference": [{"kind": "Namespace", "fieldSpecs": selectors}]}))?;
    }
    if !description.crds.is_empty() {
        base.list("resources", "../../crds".into());
    }
    base.finish("Kustomization", "")?;

    if !description.crds.is_empty() {
        let mut crds = Directory::new(files, "crds");
        for crd in install.crds() {
            let crd = protected(install, crd);
            let name = crd["metadata"]["name"].as_str().unwrap_or_default();
            // A conversion webhook needs this operator's address, and JSON has no place for the marker.
            let is_converted = crd["spec"]["conversion"]["strategy"] == "Webhook";
            match description.crd_texts.get(name) {
                Some(text) if !is_converted && !text.starts_with('{') => {
                    crds.text("resources", &format!("{name}.yaml"), text);
                    // The author's text stays as it is, so the protection is a patch. A merge would drop its nulls.
                    let set = |field| json!({"op": "add", "path": format!("/metadata/{field}"), "value": crd["metadata"][field]});
                    let patch = yaml::write(&[json!([set("labels"), set("annotations")])])?;
                    crds.list(
                        "patches",
                        json!({"patch": patch, "target": {"name": name.replace('.', r"\.")}}),
                    );
                }
                _ => crds.resources(&format!("{name}.yaml"), std::slice::from_ref(&crd))?,
            }
        }
        crds.finish("Kustomization", "")?;
    }
    for site in description.remote_rules.iter().map(|remote| &remote.site) {
        let about = include_str!("../../assets/remote-header.txt")
            .replace("@SITE@", site)
            .replace("@NAMESPACE@", install.namespace)
            .replace("@ACCOUNT@", &description.names().remote_account(site));
        let protect = |object| match protection::is_protected_kind(&object) {
            true => protected(install, object),
            false => object,
        };
        let objects = install.remote_rbac(site).into_iter().map(protect);
        let objects = yaml::write(&Vec::from_iter(objects.chain(protection::policy(install))))?;
        files.add(format!("deploy/remote/{site}.yaml"), &(about + &objects));
    }

    for component in install.components() {
        add_component(files, &component, description, &variable, Vec::new())?;
    }
    let copies = ["spec.replicas", "spec.template.spec"].map(|path| {
        let shards = json!({"kind": "Deployment", "labelSelector": install.shard_label()});
        json!({
            "source": {"kind": "Deployment", "name": description.name, "fieldPath": path},
            "targets": [{"select": shards, "fieldPaths": [path], "options": {"create": true}}],
        })
    });
    add_component(files, &install.sharding(), description, &variable, copies.into())
}

fn add_component(
    files: &mut Files,
    component: &Component,
    description: &Description,
    variable: &str,
    replacements: Vec<Value>,
) -> Result<()> {
    let mut directory = Directory::new(files, &format!("deploy/components/{}", component.name));
    directory.resources("resources.yaml", &component.objects)?;
    for patch in &component.patches {
        directory.list("patches", json!({"patch": yaml::write(std::slice::from_ref(patch))?}));
    }
    for replacement in replacements {
        directory.list("replacements", replacement);
    }
    if json!(component.objects).to_string().contains(variable) {
        // `vars` are deprecated, but `replacements` in a component would run before the overlay sets the namespace.
        let source = json!({"apiVersion": "v1", "kind": "Service", "name": description.names().webhook_service()});
        directory.list(
            "vars",
            json!({"name": VARIABLE, "objref": source, "fieldref": {"fieldpath": "metadata.namespace"}}),
        );
        directory.configuration(json!({"varReference": [{"kind": "Certificate", "path": "spec/dnsNames"}]}))?;
    }
    directory.finish("Component", &format!("# {}\n", component.about))
}

/// A directory, and the kustomization that lists its files.
struct Directory<'a> {
    files: &'a mut Files,
    path: String,
    kustomization: Value,
}

impl<'a> Directory<'a> {
    fn new(files: &'a mut Files, path: &str) -> Self {
        Self {
            files,
            path: path.to_owned(),
            kustomization: json!({}),
        }
    }

    fn list(&mut self, field: &str, item: Value) {
        match &mut self.kustomization[field] {
            Value::Array(items) => items.push(item),
            absent => *absent = json!([item]),
        }
    }

    fn file(&mut self, field: &str, name: &str, documents: &[Value]) -> Result<()> {
        if !documents.is_empty() {
            self.text(field, name, &yaml::write(documents)?);
        }
        Ok(())
    }

    fn text(&mut self, field: &str, name: &str, text: &str) {
        self.files.add(format!("{}/{name}", self.path), text);
        self.list(field, name.into());
    }

    fn resources(&mut self, name: &str, objects: &[Value]) -> Result<()> {
        self.file("resources", name, objects)
    }

    fn configuration(&mut self, configuration: Value) -> Result<()> {
        self.file("configurations", "references.yaml", &[configuration])
    }

    fn finish(mut self, kind: &str, comment: &str) -> Result<()> {
        let version = if kind == "Component" { "v1alpha1" } else { "v1beta1" };
        self.kustomization["apiVersion"] = format!("kustomize.config.k8s.io/{version}").into();
        self.kustomization["kind"] = kind.into();
        self.files.add(
            format!("{}/kustomization.yaml", self.path),
            &(comment.to_owned() + &yaml::write(&[self.kustomization])?),
        );
        Ok(())
    }
}
