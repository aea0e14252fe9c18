//! The ClusterServiceVersion, and the other objects of a bundle.

use std::collections::BTreeMap;
use std::path::Path;

use k8s_openapi::ByteString;
use kubewright_install::Install;
use kubewright_internal::description::{CONVERT_PATH, is_converted};
use kubewright_internal::json::{drop_nulls, items};
use semver::Version;
use serde_json::{Value, json};

use super::operands;
use crate::package::Bundle;
use crate::session::name_of;

/// Where both versions of OLM mount the certificate that they make.
const CERTIFICATE_DIRECTORY: &str = "/tmp/k8s-webhook-server/serving-certs";
const WEBHOOK_PORT: u16 = 9443;
/// OLM v0 puts the names of a bundle and of its webhooks into labels.
pub(super) const LONGEST_NAME: usize = 63;
pub(super) const SKIP_RANGE: &str = "olm.skipRange";

pub(super) struct Release<'a> {
    pub(super) install: Install<'a>,
    pub(super) metadata: &'a Bundle,
    pub(super) version: &'a Version,
    pub(super) image: &'a str,
    pub(super) icon: Value,
    pub(super) samples: Vec<Value>,
    pub(super) replaces: Option<String>,
    pub(super) skips: Vec<String>,
    /// Their images, by a name.
    pub(super) operands: BTreeMap<String, String>,
}

/// `None` unless the file is there, and is an image by its name.
pub(super) fn icon(root: &Path, file: &str) -> Option<Value> {
    let media_type = match file.rsplit_once('.')?.1.to_lowercase().as_str() {
        "gif" => "image/gif",
        "jpeg" | "jpg" => "image/jpeg",
        "png" => "image/png",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    let content = std::fs::read(root.join(file))
        .ok()
        .filter(|content| !content.is_empty())?;
    Some(json!({"mediatype": media_type, "base64data": ByteString(content)}))
}

impl Release<'_> {
    fn name(&self) -> &str {
        &self.install.description.name
    }

    fn role(&self, suffix: &str) -> Vec<Value> {
        let name = format!("{}-{suffix}", self.name());
        self.install
            .rbac()
            .into_iter()
            .filter(|it| name_of(it) == name)
            .collect()
    }

    pub(super) fn cluster_service_version(&self) -> Value {
        let Self { metadata, image, .. } = *self;
        let permissions = |suffix: &str| -> Value {
            let role = self.role(suffix).into_iter().take(1);
            role.map(|role| json!({"serviceAccountName": self.name(), "rules": role["rules"]}))
                .collect()
        };
        // A conversion webhook serves the whole cluster, so OLM allows only one such operator.
        let converts = self.install.description.crds.iter().any(is_converted);
        let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
        let modes = modes.map(|mode| json!({"type": mode, "supported": !converts || mode == "AllNamespaces"}));
        let owned = self.owned();
        let is_provided = |sample: &&Value| {
            let serves = |it: &Value| sample["apiVersion"] == format!("{}/{}", group_of(it), text(&it["version"]));
            owned.iter().any(|it| it["kind"] == sample["kind"] && serves(it))
        };
        let examples: Vec<&Value> = self.samples.iter().filter(is_provided).collect();
        let mut annotations = json!({
            "alm-examples": json!(examples).to_string(),
            "capabilities": metadata.capabilities.as_deref().unwrap_or("Basic Install"),
            "categories": (!metadata.categories.is_empty()).then(|| metadata.categories.join(",")),
            "containerImage": image,
            SKIP_RANGE: metadata.skip_range,
            "description": metadata.description.trim().lines().next(),
        });
        json_patch::merge(&mut annotations, &json!(metadata.annotations));
        let strategy = json!({
            "deployments": [self.deployment()],
            "permissions": permissions("watched"),
            "clusterPermissions": permissions("cluster"),
        });
        let operands = self
            .operands
            .iter()
            .map(|(name, image)| json!({"name": name, "image": image}));
        let images: Value = [json!({"name": "operator", "image": image})]
            .into_iter()
            .chain(operands)
            .collect();
        let mut csv = json!({
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "ClusterServiceVersion",
            "metadata": {"name": name_of_version(self.name(), self.version), "annotations": annotations},
            "spec": {
                "version": self.version.to_string(),
                "replaces": self.replaces,
                "skips": (!self.skips.is_empty()).then_some(&self.skips),
                "displayName": metadata.display_name,
                "description": metadata.description,
                "provider": {"name": metadata.provider},
                "icon": [self.icon],
                "maintainers": metadata.maintainers,
                "links": metadata.links,
                "keywords": metadata.keywords,
                "minKubeVersion": metadata.min_kube_version.as_deref().unwrap_or("1.31.0"),
                "installModes": modes,
                "install": {"strategy": "deployment", "spec": strategy},
                "customresourcedefinitions": {"owned": owned},
                "webhookdefinitions": self.webhooks(),
                "relatedImages": images,
            },
        });
        drop_nulls(&mut csv);
        csv
    }

    /// OLM gives each its namespace.
    pub(super) fn other_objects(&self) -> Vec<Value> {
        let metrics = self.install.description.names().metrics_service();
        let service = self.install.workload().into_iter().filter(|it| name_of(it) == metrics);
        // As a permission in the CSV, the rule for the Lease would hold in every namespace that is watched.
        let mut objects = [
            self.role("own"),
            service.collect(),
            self.install.user_roles(),
            self.install.crds(),
        ]
        .concat();
        for object in &mut objects {
            let subjects = object.get_mut("subjects").and_then(Value::as_array_mut);
            for subject in subjects.into_iter().flatten().filter_map(Value::as_object_mut) {
                subject.remove("namespace");
            }
            json_patch::merge(object, &json!({"metadata": {"namespace": null}}));
            if object["kind"] == "CustomResourceDefinition" {
                // No bundle can have the policy that keeps a CRD. v0 never deletes one, and v1 installs through Helm.
                object["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
            }
        }
        objects
    }

    fn deployment(&self) -> Value {
        let mut deployment = self.install.workload().swap_remove(0);
        let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
        container["image"] = self.image.into();
        let namespaces = json!({"fieldRef": {"fieldPath": "metadata.annotations['olm.targetNamespaces']"}});
        let mut variables = vec![json!({"name": "OPERATOR_WATCH_NAMESPACE", "valueFrom": namespaces})];
        if self.install.description.serves_webhooks() {
            variables.push(json!({"name": "OPERATOR_WEBHOOK_CERT_PATH", "value": CERTIFICATE_DIRECTORY}));
        }
        let listed = self.metadata.related_images.iter();
        variables.extend(listed.map(|(name, image)| json!({"name": operands::variable(name), "value": image})));
        container["env"] = items(&container["env"]).cloned().chain(variables).collect();
        json!({"name": self.name(), "label": deployment["metadata"]["labels"], "spec": deployment["spec"]})
    }

    fn owned(&self) -> Vec<Value> {
        let mut owned = Vec::new();
        for crd in self.install.crds() {
            let kind = &crd["spec"]["names"]["kind"];
            for version in items(&crd["spec"]["versions"]).filter(|version| version["served"] == true) {
                let about = version["schema"]["openAPIV3Schema"].get("description").unwrap_or(kind);
                owned.push(json!({"name": name_of(&crd), "version": version["name"], "kind": kind, "displayName": kind, "description": about}));
            }
        }
        owned
    }

    fn webhooks(&self) -> Vec<Value> {
        let definition = |kind: &str, name: &str, path: &Value| {
            json!({
                "type": kind,
                "generateName": name,
                "webhookPath": path,
                "deploymentName": self.name(),
                "containerPort": 443,
                "targetPort": WEBHOOK_PORT,
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            })
        };
        let mut definitions = Vec::new();
        for configuration in self.install.webhook_configurations() {
            let kind = text(&configuration["kind"]).replace("WebhookConfiguration", "AdmissionWebhook");
            for hook in items(&configuration["webhooks"]) {
                let name = format!("{}.{}", kind[..1].to_lowercase(), text(&hook["name"]));
                let mut definition = definition(&kind, &name, &hook["clientConfig"]["service"]["path"]);
                for field in [
                    "failurePolicy",
                    "matchPolicy",
                    "objectSelector",
                    "rules",
                    "timeoutSeconds",
                ] {
                    definition[field] = hook[field].clone();
                }
                definitions.push(definition);
            }
        }
        let converted = self.install.description.crds.iter().filter(|crd| is_converted(crd));
        let converted: Vec<&String> = converted.filter_map(|crd| crd.metadata.name.as_ref()).collect();
        if !converted.is_empty() {
            let name = format!("c.{}", self.install.description.domain);
            let mut conversion = definition("ConversionWebhook", &name, &CONVERT_PATH.into());
            conversion["conversionCRDs"] = json!(converted);
            definitions.push(conversion);
        }
        for (number, definition) in definitions.iter_mut().enumerate() {
            if text(&definition["generateName"]).len() > LONGEST_NAME {
                definition["generateName"] = format!("{number}.hooks.{}", self.name()).into();
            }
        }
        definitions
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Of an entry among the CSV's owned CRDs.
pub(super) fn group_of(owned: &Value) -> &str {
    text(&owned["name"]).split_once('.').map_or("", |(_, group)| group)
}

pub(super) fn name_of_version(package: &str, version: &Version) -> String {
    format!("{package}.v{version}").replace('+', "-").to_lowercase()
}
