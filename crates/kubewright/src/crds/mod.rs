//! Joins the versions of each kind into one CRD.

mod registration;
pub(crate) mod removal;
pub(crate) mod storage_version;
pub(crate) mod stored;
mod yaml;

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionVersion,
};
use kubewright_runtime::Runtime;
use serde_json::{Value, json};

use self::registration::by_webhook;
pub(crate) use self::registration::{Registration, Role};

/// Only the name of each CRD and whether it is converted, which is all that a running operator needs.
pub(crate) fn outlines(registrations: &[Registration]) -> Vec<CustomResourceDefinition> {
    let stored = registrations
        .iter()
        .filter(|registration| matches!(registration.role, Role::Storage | Role::Yaml(_)));
    let each = stored.map(|Registration { name, .. }| {
        let mut crd = CustomResourceDefinition::default();
        let converted = registrations
            .iter()
            .any(|it| it.name == *name && matches!(it.role, Role::Converted(_)));
        crd.metadata.name = Some((*name).to_owned());
        crd.spec.conversion = converted.then(by_webhook);
        crd
    });
    each.collect()
}

/// Has the runtime compare each version with what the cluster serves.
pub(crate) fn expect(runtime: &mut Runtime, registrations: &[Registration]) {
    for registration in registrations {
        let (outline, version) = (registration.outline, registration.version);
        let text = registrations.iter().find_map(|it| match it.role {
            Role::Yaml(text) if it.name == registration.name => Some(text),
            _ => None,
        });
        let schema = move || text.map_or_else(outline, |text| yaml::schema(text, &version()));
        kubewright_runtime::internal::expect_crd(runtime, (registration.resource)(), schema);
    }
}

/// The YAML that was registered, as git or an editor has not changed it.
pub(crate) fn texts(registrations: &[Registration]) -> BTreeMap<String, String> {
    let each = registrations.iter().filter_map(|registration| match registration.role {
        Role::Yaml(text) => Some((
            registration.name.to_owned(),
            text.trim_start_matches('\u{feff}').replace("\r\n", "\n"),
        )),
        _ => None,
    });
    each.collect()
}

pub(crate) fn assemble(registrations: &[Registration]) -> Result<Vec<CustomResourceDefinition>, String> {
    let texts = texts(registrations);
    let (given, derived): (Vec<_>, Vec<_>) = registrations.iter().partition(|it| texts.contains_key(it.name));
    let mut crds = from_types(&derived)?;
    for (name, text) in &texts {
        let its: Vec<_> = given.iter().copied().filter(|it| it.name == name).collect();
        crds.push(yaml::crd(name, text, &its).map_err(|problem| format!("the YAML of {name} {problem}"))?);
    }
    crds.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    Ok(crds)
}

fn from_types(registrations: &[&Registration]) -> Result<Vec<CustomResourceDefinition>, String> {
    let mut all = Vec::new();
    let mut problems = Vec::new();
    for registration in registrations {
        match (registration.crd)() {
            Ok(crd) => all.push((registration, crd)),
            Err(error) => problems.push(error.to_string()),
        }
    }
    if !problems.is_empty() {
        return Err(problems.join("\n"));
    }
    let (stored, others): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|(registration, _)| matches!(registration.role, Role::Storage));
    let mut crds: Vec<CustomResourceDefinition> = Vec::new();
    for (Registration { rust_type, .. }, crd) in stored {
        if crds.iter().any(|other| other.metadata.name == crd.metadata.name) {
            let fix = "keep `crd` for the storage version, and add the other with `conversion` or `crd_version`";
            return Err(format!(
                "{rust_type} is a second storage version of {}; {fix}",
                crd.spec.names.kind
            ));
        }
        crds.push(crd);
    }
    for (registration, other) in &others {
        let rust_type = registration.rust_type;
        let crd = crds
            .iter_mut()
            .find(|crd| crd.metadata.name == other.metadata.name)
            .ok_or_else(|| {
                format!("{rust_type} has no storage version with its group and plural; register one with `crd`")
            })?;
        let converted = others
            .iter()
            .any(|(r, o)| o.metadata.name == other.metadata.name && !matches!(r.role, Role::Same));
        join(crd, other, registration.role, converted).map_err(|problem| format!("{rust_type} {problem}"))?;
    }
    Ok(crds)
}

fn join(
    crd: &mut CustomResourceDefinition,
    other: &CustomResourceDefinition,
    role: Role,
    converted: bool,
) -> Result<(), String> {
    let (Some(storage), Some(version)) = (crd.spec.versions.first(), other.spec.versions.first()) else {
        return Err("has no version".to_owned());
    };
    if (&crd.spec.scope, &crd.spec.names.kind) != (&other.spec.scope, &other.spec.names.kind) {
        return Err(format!(
            "must have the kind and the scope of its storage version {}",
            storage.name
        ));
    }
    if crd.spec.versions.iter().any(|known| known.name == version.name) {
        return Err(format!("registers the version {} a second time", version.name));
    }
    let register = "implement `From` both ways and register it with `conversion`";
    match role {
        Role::Converted(hub) if hub() != storage.name => {
            return Err(format!(
                "converts to {}, but must convert to the storage version {}",
                hub(),
                storage.name
            ));
        }
        Role::Same if converted => return Err(format!("needs a conversion, as other versions have one; {register}")),
        Role::Same if let Some(path) = first_difference(&shape(storage), &shape(version)) => {
            return Err(format!(
                "differs from the storage version {} at `{path}`, which would lose data; {register}",
                storage.name
            ));
        }
        _ => {}
    }
    if converted {
        crd.spec.conversion = Some(by_webhook());
    }
    crd.spec.versions.push(CustomResourceDefinitionVersion {
        storage: false,
        ..version.clone()
    });
    Ok(())
}

fn shape(version: &CustomResourceDefinitionVersion) -> Value {
    json!(version.schema.as_ref().map(|schema| &schema.open_api_v3_schema))
}

/// The first field at which two schemas hold different data. Wording and validation may differ.
fn first_difference(a: &Value, b: &Value) -> Option<String> {
    let markers = [
        "format",
        "default",
        "enum",
        "required",
        "x-kubernetes-preserve-unknown-fields",
    ];
    if a["type"] != b["type"] {
        return Some(String::new());
    }
    let names = [a, b]
        .into_iter()
        .filter_map(|schema| schema["properties"].as_object())
        .flat_map(|fields| fields.keys());
    let mut fields = names.map(|name| (format!(".{name}"), &a["properties"][name], &b["properties"][name]));
    let inner = ["items", "additionalProperties"]
        .into_iter()
        .filter(|key| a[key].is_object() || b[key].is_object());
    let mut inner = inner.map(|key| ("[*]".to_owned(), &a[key], &b[key]));
    let descend = |(step, a, b): (String, &Value, &Value)| Some(step + &first_difference(a, b)?);
    let here = || markers.iter().any(|marker| a[marker] != b[marker]).then(String::new);
    fields
        .find_map(descend)
        .or_else(|| inner.find_map(descend))
        .or_else(here)
}
