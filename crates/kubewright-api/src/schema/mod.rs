//! A CRD from a Rust type: schemars describes the type, and these modules make that a structural schema which refuses
//! what the type cannot read.

mod forms;
mod immutable;
mod known;
mod list_keys;
mod mend;
mod overlay;
mod problems;
mod reader;
mod references;
mod search;
mod structural;
mod union;

use std::any::type_name;
use std::fmt;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceValidation,
};
use kube::CustomResourceExt;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::known::conditions;
use self::problems::Problems;
use self::reader::Reader;
pub use self::references::references;

/// Why a Rust type cannot be a CRD. Each line names a field and the fix.
#[derive(Clone, Debug)]
pub struct SchemaError {
    rust_type: &'static str,
    problems: Vec<String>,
}

impl fmt::Display for SchemaError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cannot be a CRD:", self.rust_type)?;
        self.problems.iter().try_for_each(|problem| write!(f, "\n  {problem}"))
    }
}

impl std::error::Error for SchemaError {}

/// The CRD of one version of a kind, as `cargo xtask manifests` ships it, or why it would not work.
///
/// The names, columns and subresources are kube's. The schema is made here, so that every value of `K` is stored as it
/// is, and the API server refuses what `K` cannot read. Values at the schema's extremes are tried on `K`, and the error
/// names any that would be stored and unreadable.
///
/// For a [`resource`](macro@crate::resource), `K::crd()` gives the same without those checks. For a type from kube's own derive, it does not.
pub fn crd<K: CustomResourceExt + JsonSchema + DeserializeOwned>() -> Result<CustomResourceDefinition, SchemaError> {
    let mut problems = Problems::default();
    let (mut schema, enums) = structural::convert(&structural::source::<K>(), &mut problems);
    let reader = Reader::of::<K>();
    // Where the schema has the wrong shape, no document from it could be read.
    let has_its_shape = problems.0.is_empty();
    search::dropped_fields(&schema, reader, &mut problems);
    if has_its_shape {
        mend::mend(&mut schema, reader);
        search::unreadable_values(&schema, reader, &mut problems);
    }
    problems.0.extend(references::unknown_referents::<K>());
    assemble(K::crd, schema, &enums, problems).map_err(|problems| SchemaError {
        rust_type: type_name::<K>(),
        problems,
    })
}

/// Gives `crd` the schema of `K`. kube's trait cannot fail, so what is wrong with `K` is left for [`crd`] to report.
pub fn with_schema<K: JsonSchema + DeserializeOwned>(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let mut problems = Problems::default();
    let (mut schema, _) = structural::convert(&structural::source::<K>(), &mut problems);
    if problems.0.is_empty() {
        mend::mend(&mut schema, Reader::of::<K>());
    }
    // The API server refuses a CRD that is left without a schema.
    let _ = set_schema(&mut crd, schema);
    crd
}

/// kstatus takes an object with no status for ready. A status with rules or required fields might refuse the default.
fn mark_unobserved(status: &mut Value) {
    let is_standard = ["conditions", "observedGeneration"]
        .iter()
        .all(|name| status["properties"].get(name).is_some());
    if is_standard
        && ["default", "oneOf", "required", "x-kubernetes-validations"]
            .iter()
            .all(|it| status.get(it).is_none())
    {
        status["default"] = serde_json::json!({"observedGeneration": -1});
    }
}

/// `enums` are the paths of the enums with data, some of which make kube's own schema generator panic.
fn assemble(
    shell: fn() -> CustomResourceDefinition,
    schema: Value,
    enums: &[String],
    mut problems: Problems,
) -> Result<CustomResourceDefinition, Vec<String>> {
    if !problems.0.is_empty() {
        return Err(problems.0);
    }
    let Ok(mut crd) = std::panic::catch_unwind(shell) else {
        let fix = r#"use `#[resource]`, or add `#[kube(schema = "disabled", derive = "JsonSchema")]` to the spec"#;
        let path = if enums.is_empty() {
            "spec".to_owned()
        } else {
            enums.join(", ")
        };
        problems.add(&path, format!("kube's own schema generator cannot handle this; {fix}"));
        return Err(problems.0);
    };
    set_schema(&mut crd, schema).map_err(|error| vec![format!("a schemars attribute is wrong: {error}")])?;
    Ok(crd)
}

fn set_schema(crd: &mut CustomResourceDefinition, mut schema: Value) -> serde_json::Result<()> {
    immutable::guard(&mut schema);
    if let Some(status) = schema.pointer_mut("/properties/status") {
        mark_unobserved(status);
    }
    if let Some(version) = crd.spec.versions.first_mut() {
        version.schema = Some(CustomResourceValidation {
            open_api_v3_schema: Some(serde_json::from_value(schema)?),
        });
        // kube's documentation leaves the dot out, and the API server insists on it.
        for field in version.selectable_fields.iter_mut().flatten() {
            field.json_path = format!(".{}", field.json_path.trim_start_matches('.'));
        }
    }
    Ok(())
}

/// The schema without the checks that only `cargo xtask manifests` has time for. Not public API.
pub fn outline<K: JsonSchema>() -> Value {
    structural::convert(&structural::source::<K>(), &mut Problems::default()).0
}
