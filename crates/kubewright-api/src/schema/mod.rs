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

/// The CRD of one version of a kind, as `cargo xtask manifests` ships it. Use it in place of kube's `K::crd()`.
///
/// The names, columns and subresources are kube's. The schema is made here, so that every value of `K` is stored as it
/// is, and the API server refuses what `K` cannot read. Values at the schema's extremes are tried on `K`, and the error
/// names any that would be stored and unreadable.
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
    immutable::guard(&mut schema);
    if let Some(status) = schema.pointer_mut("/properties/status") {
        mark_unobserved(status);
    }
    assemble(K::crd, schema, &enums, problems).map_err(|problems| SchemaError {
        rust_type: type_name::<K>(),
        problems,
    })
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
        let fix = r#"add `#[kube(schema = "disabled", derive = "JsonSchema")]` to the spec, to leave it to Kubewright"#;
        let path = if enums.is_empty() {
            "spec".to_owned()
        } else {
            enums.join(", ")
        };
        problems.add(&path, format!("kube's own schema generator cannot handle this; {fix}"));
        return Err(problems.0);
    };
    let schema =
        serde_json::from_value(schema).map_err(|error| vec![format!("a schemars attribute is wrong: {error}")])?;
    if let Some(version) = crd.spec.versions.first_mut() {
        version.schema = Some(CustomResourceValidation {
            open_api_v3_schema: Some(schema),
        });
        // kube's documentation leaves the dot out, and the API server insists on it.
        for field in version.selectable_fields.iter_mut().flatten() {
            field.json_path = format!(".{}", field.json_path.trim_start_matches('.'));
        }
    }
    Ok(crd)
}

/// The schema without the checks that only `cargo xtask manifests` has time for. Not public API.
pub fn outline<K: JsonSchema>() -> Value {
    structural::convert(&structural::source::<K>(), &mut Problems::default()).0
}
