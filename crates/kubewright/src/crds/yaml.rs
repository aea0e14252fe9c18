//! A CRD that someone else designed, which is shipped as it was written.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kubewright_internal::description::is_converted;
use serde_json::Value;

use super::registration::{Registration, Role, by_webhook};

/// `registrations` are those of the CRD `name`. An error goes on from "the YAML of NAME".
pub(super) fn crd(name: &str, text: &str, registrations: &[&Registration]) -> Result<CustomResourceDefinition, String> {
    let mut crd = parse(text).map_err(|problem| format!("is not a CRD: {problem}"))?;
    if crd.metadata.name.as_deref() != Some(name) {
        let found = crd.metadata.name.unwrap_or_default();
        return Err(format!(
            "has the name {found:?}; give `crd_yaml` the type that belongs to it"
        ));
    }
    let is_whole = |it: &&&Registration| matches!(it.role, Role::Storage | Role::Yaml(_));
    if registrations.iter().filter(is_whole).count() > 1 {
        return Err("is registered beside another `crd` or `crd_yaml` of that name; keep one".to_owned());
    }
    let versions: Vec<&String> = crd.spec.versions.iter().map(|version| &version.name).collect();
    if let Some(stray) = registrations.iter().find(|it| !versions.contains(&&(it.version)())) {
        let version = (stray.version)();
        let rust_type = stray.rust_type;
        return Err(format!(
            "has no version {version}, which {rust_type} is; import it again"
        ));
    }
    if !is_converted(&crd) && !registrations.iter().any(|it| matches!(it.role, Role::Converted(_))) {
        return Ok(crd);
    }
    // The webhook that the YAML names ends with the earlier operator, so this one has to convert every version.
    if versions.len() == 1 {
        return Err("has a conversion webhook and one version; delete its `spec.conversion`".to_owned());
    }
    let is_covered = |version: &str| {
        let mut converting = registrations.iter().filter(|it| !matches!(it.role, Role::Same));
        converting.any(|it| (it.version)() == version)
    };
    if let Some(version) = versions.iter().find(|version| !is_covered(version)) {
        return Err(format!(
            "needs a conversion for {version}; implement `From` both ways and register it with `conversion`"
        ));
    }
    crd.spec.conversion = Some(by_webhook());
    Ok(crd)
}

/// The schema of one version. It is null if there is none, which `crd` reports.
pub(super) fn schema(text: &str, version: &str) -> Value {
    let versions = parse(text).map(|crd| crd.spec.versions).unwrap_or_default();
    let found = versions.into_iter().find(|it| it.name == version);
    serde_json::json!(found.and_then(|it| it.schema?.open_api_v3_schema))
}

fn parse(text: &str) -> Result<CustomResourceDefinition, String> {
    let values = kubewright_internal::yaml::values(text.as_bytes()).map_err(|error| error.message)?;
    let [value] =
        <[Value; 1]>::try_from(values).map_err(|all| format!("it has {} documents, and needs one", all.len()))?;
    serde_json::from_value(value).map_err(|_| "`cargo xtask crd lint` says what is wrong with it".to_owned())
}
