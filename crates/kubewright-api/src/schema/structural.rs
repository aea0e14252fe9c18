//! Rewrites the JSON Schema that schemars makes into the structural subset that CRDs allow.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::overlay::overlay;
use super::problems::{Problems, UNCHECKED};
use super::{known, list_keys, union};
use kubewright_internal::json::{drop_nulls, entries, items};
use kubewright_schema::node::{LIST_KEYS, LIST_TYPE, PRESERVE};

/// What `K` reads. The fields that it always writes, even as null, are marked.
pub(super) fn source<K: JsonSchema>() -> Value {
    fn mark(read: &mut Value, written: &Value) {
        for name in items(&written["required"]).filter_map(Value::as_str) {
            if let Some(field) = read
                .get_mut("properties")
                .and_then(|fields| fields.get_mut(name)?.as_object_mut())
            {
                field.insert("alwaysWritten".to_owned(), true.into());
            }
        }
        match read {
            Value::Object(all) => {
                for (name, inner) in all.iter_mut() {
                    mark(inner, &written[name]);
                }
            }
            Value::Array(all) => {
                for (index, inner) in all.iter_mut().enumerate() {
                    mark(inner, &written[index]);
                }
            }
            _ => {}
        }
    }
    let mut read = schemars::schema_for!(K).to_value();
    mark(
        &mut read,
        SchemaSettings::default()
            .for_serialize()
            .into_generator()
            .into_root_schema_for::<K>()
            .as_value(),
    );
    read
}

/// The schema, and the paths of the enums that have data.
pub(super) fn convert(root: &Value, problems: &mut Problems) -> (Value, Vec<String>) {
    let mut converter = Converter {
        root,
        problems,
        open: Vec::new(),
        enums: Vec::new(),
    };
    let mut source = root.clone();
    // The API server has its own schema for this.
    if let Some(fields) = source.get_mut("properties").and_then(Value::as_object_mut) {
        fields.remove("metadata");
    }
    if let Some(required) = source.get_mut("required").and_then(Value::as_array_mut) {
        required.retain(|name| name != "metadata");
    }
    let schema = converter.node(&source, "");
    (schema, converter.enums)
}

struct Converter<'a> {
    root: &'a Value,
    problems: &'a mut Problems,
    /// The named types that are being expanded.
    open: Vec<String>,
    enums: Vec<String>,
}

impl Converter<'_> {
    fn node(&mut self, source: &Value, path: &str) -> Value {
        let mut schema = self.partial(source, path);
        let typeless = schema["type"].is_null() && schema["x-kubernetes-int-or-string"] != true;
        if typeless {
            schema[PRESERVE] = true.into();
            schema["nullable"] = true.into();
        }
        if schema["properties"].is_object() && schema["additionalProperties"].is_object() {
            let fix = "give the map a field of its own, or make its values `serde_json::Value`";
            self.problems.add(
                path,
                format!("a CRD cannot have a flattened map beside other fields; {fix}"),
            );
        }
        list_variants(&mut schema);
        list_keys::settle(&mut schema, path, self.problems);
        schema
    }

    /// Everything that `source` says, which may be only a part of a node.
    fn partial(&mut self, source: &Value, path: &str) -> Value {
        let mut schema = json!({});
        if let Some(reference) = source["$ref"].as_str() {
            schema = self.named(reference, path);
        }
        for part in items(&source["allOf"]) {
            overlay(&mut schema, self.partial(part, path));
        }
        for junctor in ["oneOf", "anyOf"]
            .into_iter()
            .filter(|junctor| source[junctor].is_array())
        {
            overlay(&mut schema, self.alternatives(junctor, &source[junctor], path));
        }
        overlay(&mut schema, self.own(source, path));
        schema
    }

    fn named(&mut self, reference: &str, path: &str) -> Value {
        let name = reference.rsplit('/').next().unwrap_or_default();
        let holds_itself = self.open.iter().any(|open| open == name);
        let source = if holds_itself {
            None
        } else {
            self.root["$defs"].get(name)
        };
        let Some(source) = source else {
            let fix = r#"refer to entries by name, or mark the field `#[schemars(with = "serde_json::Value")]`"#;
            self.problems.add(
                path,
                format!("the type {name} holds itself, which a CRD cannot express; {fix}"),
            );
            return json!({});
        };
        self.open.push(name.to_owned());
        let mut schema = self.partial(source, path);
        self.open.pop();
        known::refine(name, &mut schema);
        schema
    }

    fn alternatives(&mut self, junctor: &str, branches: &Value, path: &str) -> Value {
        let (nulls, others): (Vec<_>, Vec<_>) = items(branches).partition(|branch| branch["type"] == "null");
        let closed: Vec<bool> = others
            .iter()
            .map(|branch| branch["additionalProperties"] == false)
            .collect();
        let mut others: Vec<Value> = others.into_iter().map(|branch| self.partial(branch, path)).collect();
        let mut schema = match others.len() {
            0 | 1 => others.pop().unwrap_or_else(|| json!({})),
            _ => {
                if others.iter().any(|branch| branch["type"] == "object") {
                    self.enums.push(path.trim_start_matches('.').to_owned());
                }
                union::join(junctor, others, &closed, path, self.problems)
            }
        };
        if !nulls.is_empty() {
            schema["nullable"] = true.into();
        }
        schema
    }

    /// The keywords of `source` itself.
    fn own(&mut self, source: &Value, path: &str) -> Value {
        if let Some(problem) = known::problem(source) {
            self.problems.add(path, problem);
        }
        let mut schema = json!({});
        for (keyword, value) in entries(source) {
            match keyword.as_str() {
                "type" => self.types(value, path, &mut schema),
                "const" => schema["enum"] = json!([value]),
                "enum" => schema["enum"] = items(value).filter(|choice| !choice.is_null()).cloned().collect(),
                "properties" => schema["properties"] = self.properties(value, path).into(),
                "items" if source["prefixItems"].is_null() => {
                    schema["items"] = admit_null(self.node(value, &format!("{path}[*]")));
                    let item = value["$ref"].as_str().unwrap_or_default();
                    match source.get(LIST_TYPE) {
                        None => known::key_list(item, &mut schema),
                        Some(_) if item.contains("io.k8s.") => {
                            list_keys::require_in_built_in(&source[LIST_KEYS], &mut schema["items"])
                        }
                        Some(_) => {}
                    }
                }
                "additionalProperties" if *value == true => schema[PRESERVE] = true.into(),
                "additionalProperties" if value.is_object() => {
                    schema["additionalProperties"] = admit_null(self.node(value, &format!("{path}[*]")));
                }
                "prefixItems" => self
                    .problems
                    .add(path, "a CRD cannot have a tuple; use a struct with named fields"),
                "patternProperties" => self
                    .problems
                    .add(path, "the keys of a map must be strings; use `String` keys"),
                "exclusiveMinimum" | "exclusiveMaximum" if value.is_number() => {
                    schema[keyword["exclusive".len()..].to_lowercase()] = value.clone();
                    schema[keyword] = true.into();
                }
                "default" if !value.is_null() => {
                    schema["default"] = value.clone();
                    drop_nulls(&mut schema["default"]);
                }
                // The API server has no `const`, and schemars uses it here for the signed `NonZero` types.
                "not" if value["const"] != Value::Null => schema["not"] = json!({"enum": [value["const"]]}),
                "examples" => schema["example"] = value[0].clone(),
                // kube's `StructMerge` writes a name that Kubernetes does not have.
                "x-kubernetes-struct-type" => schema["x-kubernetes-map-type"] = value.clone(),
                kept if kept.starts_with("x-kubernetes-") || KEPT.contains(&kept) => schema[kept] = value.clone(),
                _ => {}
            }
        }
        if source["uniqueItems"] == true
            && ["string", "integer"]
                .iter()
                .any(|name| schema["items"]["type"] == *name)
        {
            schema["x-kubernetes-list-type"] = "set".into();
        }
        // `RawExtension` and `FieldsV1` say nothing about their fields.
        let silent = source["properties"].is_null() && source["additionalProperties"].is_null();
        if schema["type"] == "object" && silent && self.open.last().is_some_and(|name| known::is_kubernetes(name)) {
            schema[PRESERVE] = true.into();
        }
        known::format(&mut schema);
        schema
    }

    fn types(&mut self, types: &Value, path: &str, schema: &mut Value) {
        let all: Vec<&str> = items(types).chain([types]).filter_map(Value::as_str).collect();
        match all.iter().filter(|name| **name != "null").collect::<Vec<_>>()[..] {
            [only] => schema["type"] = (*only).into(),
            [&"integer", &"string"] | [&"string", &"integer"] => schema["x-kubernetes-int-or-string"] = true.into(),
            [] => self.problems.add(
                path,
                "a unit type is written as null, which the API server drops; use `struct Name {}`",
            ),
            _ => self.problems.add(
                path,
                "a field of a CRD has one type; use `serde_json::Value`, or an enum of structs",
            ),
        }
        if all.contains(&"null") {
            schema["nullable"] = true.into();
        }
    }

    fn properties(&mut self, sources: &Value, path: &str) -> Map<String, Value> {
        let mut fields = Map::new();
        for (name, source) in entries(sources) {
            let path = format!("{path}.{name}");
            let mut field = self.node(source, &path);
            let keeps_null = source["alwaysWritten"] == true || !field["default"].is_null() || field[PRESERVE] == true;
            if let Some(keywords) = field.as_object_mut() {
                if !keeps_null {
                    keywords.remove("nullable");
                }
                // With its descriptions, one pod template is over the limit of `kubectl apply`.
                if self.open.iter().filter(|name| known::is_kubernetes(name)).count() > 1 {
                    keywords.remove("description");
                }
            }
            self.check_default(&field, &path);
            fields.insert(name.clone(), admit_null(field));
        }
        fields
    }

    /// `#[derive(Default)]` ignores `#[serde(default = ..)]`, so leaving a struct out would differ from writing `{}`.
    fn check_default(&mut self, field: &Value, path: &str) {
        let is_zero = |value: &Value| [json!(0), json!(0.0), json!(""), json!(false), json!([])].contains(value);
        for (name, given) in entries(&field["default"]) {
            let own = &field["properties"][name]["default"];
            if is_zero(given) && !own.is_null() && !is_zero(own) {
                let fix = "implement `Default` for the struct by hand, with the same values";
                let problem = format!("its default is {own}, but {given} if the whole struct is left out; {fix}");
                self.problems.add(&format!("{path}.{name}"), problem);
            }
        }
    }
}

const KEPT: [&str; 17] = [
    UNCHECKED,
    "description",
    "example",
    "format",
    "maxItems",
    "maxLength",
    "maxProperties",
    "maximum",
    "minItems",
    "minLength",
    "minProperties",
    "minimum",
    "multipleOf",
    "not",
    "nullable",
    "pattern",
    "required",
];

/// Puts the variants' doc comments after the field's own, which is known only once every layer is there.
fn list_variants(schema: &mut Value) {
    if let Some(Value::String(list)) = schema
        .as_object_mut()
        .and_then(|keywords| keywords.remove("x-variants"))
    {
        let own = schema["description"].as_str().unwrap_or_default();
        schema["description"] = format!("{own}\n\n{list}").trim_start().into();
    }
    let fields = schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten();
    for (_, tag) in fields.filter(|(_, field)| field["x-variants"].is_string()) {
        list_variants(tag);
    }
}

/// The API server refuses null where there is an `enum`, even with `nullable`, but it skips `allOf` for a null.
fn admit_null(mut schema: Value) -> Value {
    if schema["nullable"] == true
        && let Some(choices) = schema.as_object_mut().and_then(|keywords| keywords.remove("enum"))
    {
        // Without a length, a CEL rule would be charged for megabytes.
        if let Some(longest) = items(&choices).filter_map(Value::as_str).map(str::len).max() {
            schema["maxLength"] = longest.into();
        }
        overlay(&mut schema, json!({"allOf": [{"enum": choices}]}));
    }
    schema
}
