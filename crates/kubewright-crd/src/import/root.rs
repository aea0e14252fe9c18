//! The source of the type of a whole object. kube's derive cannot make it, as that knows only `spec` and `status`.

use kubewright_internal::json::items;
use kubewright_schema::node::{root, text};
use serde_json::{Value, json};

use super::model::{Field, FieldType, Model, Presence};
use super::source::{OBJECT_META, Source, comment, initials, zero};

/// The fields as authors see them.
struct Public {
    fields: Vec<Field>,
    /// Nearly every CRD leaves the spec optional, and nearly every object has one. So it is no `Option`, and a flag
    /// remembers that it was absent. This is its type.
    flagged_spec: Option<FieldType>,
}

impl Public {
    fn of(model: &Model) -> Self {
        let mut fields = model.fields.clone();
        let spec = fields
            .iter_mut()
            .find(|field| field.in_json == "spec" && field.presence == Presence::Optional);
        let flagged_spec = spec.map(|spec| {
            spec.presence = Presence::Required;
            spec.value.clone()
        });
        Self { fields, flagged_spec }
    }

    fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.in_json == name)
    }
}

pub(super) fn write(source: &mut Source, model: &Model, crd: &Value, version: &Value) -> String {
    let public = Public::of(model);
    [
        structure(source, &model.name, &public, version),
        accessors(source, &model.name, &public),
        resource(&model.name, crd, version),
        stored(source, model),
        conversions(&model.name, &public),
    ]
    .concat()
}

fn structure(source: &mut Source, name: &str, public: &Public, version: &Value) -> String {
    let mut fields = String::new();
    for field in &public.fields {
        fields += &comment(&field.description);
        fields += &format!("pub {}: {},\n", field.in_rust, source.field_type(field));
    }
    let mut initials = initials("Stored", &public.fields);
    if public.flagged_spec.is_some() {
        fields += "/// Whether the object has no `spec`. Then none is written, unless you change `spec`.\n";
        fields += "pub spec_is_absent: bool,\n";
        initials += "spec_is_absent: false,\n";
    }
    let description = comment(text(&root(version)["description"]));
    format!(
        r#"
{description}#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct {name} {{
pub metadata: {OBJECT_META},
{fields}}}

impl Default for {name} {{
fn default() -> Self {{
Self {{ metadata: Default::default(), {initials} }}
}}
}}
"#
    )
}

fn accessors(source: &mut Source, name: &str, public: &Public) -> String {
    let spec = public.field("spec").map(|spec| source.field_type(spec));
    let (parameter, assignment) = match &spec {
        Some(spec) => (format!(", spec: {spec}"), "object.spec = spec;"),
        None => (String::new(), ""),
    };
    let mut text = format!(
        "
impl {name} {{
pub fn new(name: &str{parameter}) -> Self {{
let mut object = Self::default();
object.metadata.name = Some(name.to_owned());
{assignment}object
}}
}}
"
    );
    if let Some(spec) = spec {
        text += &format!(
            "
impl kube::core::object::HasSpec for {name} {{
type Spec = {spec};

fn spec(&self) -> &Self::Spec {{ &self.spec }}

fn spec_mut(&mut self) -> &mut Self::Spec {{ &mut self.spec }}
}}
"
        );
    }
    if let Some(status) = public.field("status") {
        let status = source.value_type(&status.value);
        text += &format!(
            "
impl kube::core::object::HasStatus for {name} {{
type Status = {status};

fn status(&self) -> Option<&Self::Status> {{ self.status.as_ref() }}

fn status_mut(&mut self) -> &mut Option<Self::Status> {{ &mut self.status }}
}}
"
        );
    }
    text
}

fn resource(name: &str, crd: &Value, version: &Value) -> String {
    let spec = &crd["spec"];
    let group = text(&spec["group"]);
    let kind = text(&spec["names"]["kind"]);
    let plural = text(&spec["names"]["plural"]);
    let version_name = text(&version["name"]);
    let scope = if spec["scope"] == "Cluster" {
        "Cluster"
    } else {
        "Namespace"
    };
    let short_names: Vec<&str> = items(&spec["names"]["shortNames"]).map(text).collect();
    let outline = json!({
        "metadata": {"name": crd["metadata"]["name"]},
        "spec": {
            "group": group,
            "names": spec["names"],
            "scope": spec["scope"],
            "versions": [{"name": version_name, "served": true, "storage": true, "subresources": version["subresources"]}],
        },
    })
    .to_string();
    format!(
        r#"
impl k8s_openapi::Resource for {name} {{
const API_VERSION: &'static str = "{group}/{version_name}";
const GROUP: &'static str = {group:?};
const KIND: &'static str = {kind:?};
const VERSION: &'static str = {version_name:?};
const URL_PATH_SEGMENT: &'static str = {plural:?};
type Scope = k8s_openapi::{scope}ResourceScope;
}}

impl k8s_openapi::Metadata for {name} {{
type Ty = {OBJECT_META};

fn metadata(&self) -> &Self::Ty {{ &self.metadata }}

fn metadata_mut(&mut self) -> &mut Self::Ty {{ &mut self.metadata }}
}}

impl kube::CustomResourceExt for {name} {{
/// It has the names, and no schema.
fn crd() -> k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition {{
serde_json::from_str({outline:?}).unwrap_or_default()
}}

fn crd_name() -> &'static str {{ "{plural}.{group}" }}

fn api_resource() -> kube::core::ApiResource {{ kube::core::ApiResource::erase::<Self>(&()) }}

fn shortnames() -> &'static [&'static str] {{ &{short_names:?} }}
}}
"#
    )
}

/// The object as it is in JSON.
fn stored(source: &mut Source, model: &Model) -> String {
    let name = &model.name;
    let mut fields = String::new();
    for field in &model.fields {
        fields += &source.attribute("Stored", field);
        fields += &format!("{}: {},\n", field.in_rust, source.field_type(field));
    }
    let functions = source.default_functions("Stored", &model.fields);
    let derives = source.derives();
    let (skip, schema) = if source.has_schema() {
        (
            "#[schemars(skip)]\n",
            include_str!("json_schema.txt").replace("{{name}}", name),
        )
    } else {
        ("", String::new())
    };
    format!(
        r#"
/// `{name}` as it is in JSON.
#[derive({derives})]
struct Stored {{
#[serde(default, rename = "apiVersion")]
{skip}api_version: String,
#[serde(default)]
{skip}kind: String,
#[serde(default)]
{skip}metadata: {OBJECT_META},
{fields}}}
{functions}{schema}"#
    )
}

fn conversions(name: &str, public: &Public) -> String {
    let mut read = String::new();
    let mut written = String::new();
    for Field { in_rust, .. } in &public.fields {
        match public.flagged_spec.as_ref().filter(|_| in_rust == "spec").map(zero) {
            Some(zero) => {
                read += &format!("spec_is_absent: stored.spec.is_none(), spec: stored.spec.unwrap_or({zero}),\n");
                written += "spec: Some(object.spec).filter(|spec| !object.spec_is_absent || *spec != ";
                written += &format!("{name}::default().spec),\n");
            }
            None => {
                read += &format!("{in_rust}: stored.{in_rust},\n");
                written += &format!("{in_rust}: object.{in_rust},\n");
            }
        }
    }
    format!(
        "
impl From<Stored> for {name} {{
fn from(stored: Stored) -> Self {{
Self {{ metadata: stored.metadata, {read} }}
}}
}}

impl From<{name}> for Stored {{
fn from(object: {name}) -> Self {{
Self {{
api_version: <{name} as k8s_openapi::Resource>::API_VERSION.to_owned(),
kind: <{name} as k8s_openapi::Resource>::KIND.to_owned(),
metadata: object.metadata,
{written}}}
}}
}}
"
    )
}
