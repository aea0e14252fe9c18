//! `deploy/argocd/health.yaml`. Without a check for a kind, Argo CD calls its objects healthy at once.

use anyhow::Result;
use kubewright_internal::description::Description;
use kubewright_internal::json::items;
use serde_json::{Value, json};

use super::Files;
use crate::yaml;

const ABOUT: &str = "# kubectl patch configmap argocd-cm --namespace argocd --patch-file deploy/argocd/health.yaml\n";

pub(super) fn add(files: &mut Files, description: &Description) -> Result<()> {
    let mut checks = serde_json::Map::new();
    for crd in &description.crds {
        // A kind that has no such status would be Progressing for ever.
        let has_standard_status = |version: &Value| {
            let fields = &version["schema"]["openAPIV3Schema"]["properties"]["status"]["properties"];
            fields["conditions"].is_object() && fields["observedGeneration"].is_object()
        };
        if items(&json!(crd.spec.versions)).any(has_standard_status) {
            let key = format!(
                "resource.customizations.health.{}_{}",
                crd.spec.group, crd.spec.names.kind
            );
            checks.insert(key, include_str!("../../assets/health.lua").into());
        }
    }
    if !checks.is_empty() {
        files.add(
            "deploy/argocd/health.yaml",
            &(ABOUT.to_owned() + &yaml::write(&[json!({"data": checks})])?),
        );
    }
    Ok(())
}
