//! Ends a kept CRD's calls to a conversion webhook that goes.
//!
//! Every request for another version than the stored one would fail, and no namespace with such an object could be deleted. The
//! next apply of the CRD serves all its versions again.

use kubewright_internal::json::items;
use serde_json::{Value, json};

use crate::cluster::{Mutation, Write};
use crate::model::{ApiError, Key, KindInfo, Object, Result};
use crate::pass::state::PassContext;
use crate::pass::writes;

/// For a Service that is about to be deleted. `services` is its kind, which says where it is.
pub(super) async fn end_calls_to(pass: &PassContext, services: &KindInfo, service: &Key) -> Result<(), ApiError> {
    for handle in pass.child_handles() {
        let kind = handle.kind();
        if !kind.is("apiextensions.k8s.io", "CustomResourceDefinition") || kind.site != services.site {
            continue;
        }
        for crd in pass.cache(&handle.source)?.all() {
            let key = crd.key.clone();
            let mut writer = writes::writer(pass, kind, &key)?;
            writer.mutate(&mut ServeStorageVersion { service }, Some(crd)).await?;
        }
    }
    Ok(())
}

/// For a terminating Target. When its namespace is deleted, the Service goes before we get to it.
pub(super) async fn end_calls_to_lost_services(pass: &PassContext) -> Result<(), ApiError> {
    let handles = &pass.definition().handles.children;
    let Some(services) = handles.iter().map(|it| it.kind()).find(|kind| kind.is("", "Service")) else {
        return Ok(());
    };
    for handle in handles
        .iter()
        .filter(|it| it.kind().api.group == "apiextensions.k8s.io")
    {
        for service in pass
            .cache(&handle.source)?
            .all()
            .iter()
            .filter_map(|crd| called_by(crd))
        {
            let is_beside_the_target = service.namespace() == pass.key().namespace();
            if is_beside_the_target && pass.cluster().fetch(services, &service).await?.is_none() {
                end_calls_to(pass, services, &service).await?;
            }
        }
    }
    Ok(())
}

/// The Service that converts the CRD's objects, unless only the stored version is served.
fn called_by(crd: &Object) -> Option<Key> {
    let spec = &crd.part::<Value>()?["spec"];
    items(&spec["versions"]).find(|version| version["served"] != version["storage"])?;
    let service = &spec["conversion"]["webhook"]["clientConfig"]["service"];
    Some(Key::new(service["namespace"].as_str(), service["name"].as_str()?))
}

struct ServeStorageVersion<'a> {
    service: &'a Key,
}

impl Mutation for ServeStorageVersion<'_> {
    const VERB: &'static str = "end the conversions of";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let Some(crd) = live.filter(|crd| called_by(crd).as_ref() == Some(self.service)) else {
            return Ok(None);
        };
        let stored: Value = crd.part().unwrap_or_default();
        let versions = items(&stored["spec"]["versions"]).cloned().map(|mut version| {
            version["served"] = version["storage"].clone();
            version
        });
        Ok(Some(Write::Patch(
            json!({"spec": {"versions": versions.collect::<Value>()}}),
        )))
    }
}
