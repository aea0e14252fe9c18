//! `crds/`, `deploy/base` and `deploy/components`.

use anyhow::Result;
use kubewright_install::protection::{self, protected};
use kubewright_install::{Component, Install, SHARDS};
use kubewright_internal::description::Description;
use serde_json::{Value, json};

use super::Files;
use crate::yaml;

/// Stands for the namespace inside a longer string, until a component puts its variable there.
const EMBEDDED: &str = "{embedded-namespace}";

pub(super) fn add(files: &mut Files, description: &Description, manual: &str) -> Result<()> {
    let namespace = description.names().namespace();
    let install = Install {
        embedded_namespace: EMBEDDED,
        manual,
        ..Install::new(description, &namespace)
    };
    let mut base = Directory::new(files, "deploy/base");
    base.resources("namespace.yaml", &[protected(install, install.namespace_object())])?;
    base.resources("deletion-protection.yaml", &protection::policy(install))?;
    base.resources("rbac.yaml", &protection::rbac(install))?;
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
        let directory = component_directory(files, &component, description)?;
        directory.finish("Component", &format!("# {}\n", component.about))?;
    }
    add_sharding(files, install)
}

fn add_sharding(files: &mut Files, install: Install<'_>) -> Result<()> {
    let (component, description) = (install.sharding(), install.description);
    let mut directory = component_directory(files, &component, description)?;
    for path in ["spec.replicas", "spec.template.spec"] {
        let shards = json!({"kind": "Deployment", "labelSelector": install.shard_label()});
        let copy = json!({
            "source": {"kind": "Deployment", "name": description.name, "fieldPath": path},
            "targets": [{"select": shards, "fieldPaths": [path], "options": {"create": true}}],
        });
        directory.list("replacements", copy);
    }
    // Without the component `monitoring` this selects nothing.
    let rules = SHARDS
        .map(|shard| json!({"op": "add", "path": "/spec/groups/0/rules/-", "value": install.shard_rule(Some(shard))}));
    let rules = with_variable(&[json!(rules)], &variable(description, "monitoring"))?;
    let target = json!({"kind": "PrometheusRule", "name": description.name});
    directory.list("patches", json!({"patch": yaml::write(&rules)?, "target": target}));
    directory.finish("Component", &format!("# {}\n", component.about))
}

/// kustomize refuses two variables of one name, and a kustomization can have several components and operators.
fn variable(description: &Description, component: &str) -> String {
    format!("{}_{component}_NAMESPACE", description.name)
        .to_uppercase()
        .replace('-', "_")
}

fn with_variable(objects: &[Value], variable: &str) -> Result<Vec<Value>> {
    let text = json!(objects).to_string().replace(EMBEDDED, &format!("$({variable})"));
    Ok(serde_json::from_str(&text)?)
}

fn component_directory<'a>(
    files: &'a mut Files,
    component: &Component,
    description: &Description,
) -> Result<Directory<'a>> {
    let mut directory = Directory::new(files, &format!("deploy/components/{}", component.name));
    let variable = variable(description, component.name);
    let objects = with_variable(&component.objects, &variable)?;
    directory.resources("resources.yaml", &objects)?;
    for patch in with_variable(&component.patches, &variable)? {
        directory.list("patches", json!({"patch": yaml::write(&[patch])?}));
    }
    if objects != component.objects {
        // `vars` are deprecated, but `replacements` in a component would run before the overlay sets the namespace.
        let source = json!({"apiVersion": "v1", "kind": "Service", "name": description.names().metrics_service()});
        directory.list(
            "vars",
            json!({"name": variable, "objref": source, "fieldref": {"fieldpath": "metadata.namespace"}}),
        );
        let places = [
            ("Certificate", "spec/dnsNames"),
            ("PrometheusRule", "spec/groups/rules/expr"),
            ("PrometheusRule", "spec/groups/rules/labels/namespace"),
        ];
        let places = places
            .iter()
            .filter(|(kind, _)| objects.iter().any(|it| it["kind"] == *kind));
        let places: Value = places.map(|(kind, path)| json!({"kind": kind, "path": path})).collect();
        directory.configuration(json!({"varReference": places}))?;
    }
    Ok(directory)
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
