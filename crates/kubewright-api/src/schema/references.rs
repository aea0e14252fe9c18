//! Finds the fields of a kind that name a Secret, a ConfigMap or a ServiceAccount, or that hold a part of a pod.
//!
//! It reads what schemars says of the Rust type, since a CRD no longer tells the types of its fields.

use kubewright_internal::json::{entries, items};
use kubewright_internal::references::{Lent, PathStep, Reference, Referent, Spelling};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

/// The keyword on one of our types that is a reference as a whole.
const REFERS_TO: &str = "x-kubewright-refers-to";
/// The keyword on the field `name` of a key. There it stays with the field when the key is flattened into another struct.
const NAME_OF: &str = "x-kubewright-name-of";

/// The references in what a user writes of a `K`.
pub fn references<K: JsonSchema>() -> Vec<Reference> {
    let root = schemars::schema_for!(K).to_value();
    let mut search = ReferenceSearch {
        definitions: &root["$defs"],
        open: Vec::new(),
        found: Vec::new(),
    };
    for (name, field) in entries(&root["properties"]).filter(|(name, _)| *name != "metadata" && *name != "status") {
        search.visit(field, &[PathStep::Field(name.clone())]);
    }
    search.found
}

/// A mistake for each value of the keyword that means nothing. Its author would believe that the field is checked.
pub(super) fn unknown_referents<K: JsonSchema>() -> Vec<String> {
    let root = schemars::schema_for!(K).to_value();
    let (mut open, mut mistakes) = (vec![("", &root)], Vec::new());
    while let Some((name, schema)) = open.pop() {
        let referent = &schema[REFERS_TO];
        if referent.is_string() && referent != "nothing" && Referent::deserialize(referent).is_err() {
            mistakes.push(format!(
                "{name}: {REFERS_TO} takes only \"nothing\"; give the field the type `SecretName`, `ConfigMapName` or `ServiceAccountName`"
            ));
        }
        open.extend(entries(schema).map(|(name, inner)| (name.as_str(), inner)));
        open.extend(items(schema).map(|inner| (name, inner)));
    }
    mistakes
}

struct ReferenceSearch<'a> {
    definitions: &'a Value,
    /// The named types that are being searched. One that holds itself is refused when its CRD is made.
    open: Vec<&'a str>,
    found: Vec<Reference>,
}

impl<'a> ReferenceSearch<'a> {
    fn visit(&mut self, schema: &'a Value, path: &[PathStep]) {
        if !schema.is_object() || schema[REFERS_TO] == "nothing" {
            return;
        }
        if let Ok(to) = Referent::deserialize(&schema[REFERS_TO]) {
            self.add(path.to_vec(), to);
        }
        if let Ok(kind) = Lent::deserialize(&schema["properties"]["name"][NAME_OF]) {
            self.add(path.to_vec(), Referent::Object(kind, Spelling::NameAndKey));
        }
        if let Some(name) = schema["$ref"].as_str().and_then(|it| it.rsplit('/').next()) {
            self.visit_named(name, path);
        }
        let is_covered = self.found.iter().any(|it| path.starts_with(&it.path));
        if let Some(to) = by_its_name(schema, path).filter(|_| !is_covered) {
            self.add(path.to_vec(), to);
        }
        for part in items(&schema["allOf"]) {
            self.visit(part, path);
        }
        for variant in items(&schema["oneOf"]).chain(items(&schema["anyOf"])) {
            self.visit(variant, &[path, tag_of(variant).as_slice()].concat());
        }
        let fields = entries(&schema["properties"]).map(|(name, inner)| (PathStep::Field(name.clone()), inner));
        let others = [
            (PathStep::Items, &schema["items"]),
            (PathStep::MapValues, &schema["additionalProperties"]),
        ];
        for (step, inner) in fields.chain(others) {
            self.visit(inner, &[path, &[step]].concat());
        }
    }

    fn visit_named(&mut self, name: &'a str, path: &[PathStep]) {
        let core = name.strip_prefix("io.k8s.api.core.v1.");
        if let Some(Reference { path, to }) = core.and_then(|name| of_kubernetes(name, path)) {
            self.add(path, to);
        } else if !self.open.contains(&name) {
            self.open.push(name);
            self.visit(&self.definitions[name], path);
            self.open.pop();
        }
    }

    fn add(&mut self, path: Vec<PathStep>, to: Referent) {
        let reference = Reference { path, to };
        if !self.found.contains(&reference) {
            self.found.push(reference);
        }
    }
}

/// What a plain string, or a struct of the author's with a `name`, refers to. Only its field's name tells.
fn by_its_name(schema: &Value, path: &[PathStep]) -> Option<Referent> {
    let PathStep::Field(field) = path
        .iter()
        .rfind(|step| matches!(step, PathStep::Field(_) | PathStep::MapValues))?
    else {
        return None;
    };
    let field = field.to_lowercase().replace(['_', '-'], "");
    let whole = field.trim_end_matches('s');
    let field = whole.trim_end_matches("name").trim_end_matches("ref");
    let kind = match field {
        // As plain text, these hold the secret itself.
        "clientsecret" | "sharedsecret" if field == whole && !schema["properties"].is_object() => return None,
        _ if field.ends_with("configmap") => Lent::ConfigMap,
        _ if field.ends_with("secret") || field.ends_with("secretkey") && schema["properties"].is_object() => {
            Lent::Secret
        }
        _ if field.ends_with("serviceaccount") => Lent::ServiceAccount,
        _ => return None,
    };
    let is_text = |schema: &Value| {
        let has_the_type = schema["type"] == "string" || items(&schema["type"]).any(|it| it == "string");
        has_the_type && schema["enum"].is_null() && schema["const"].is_null()
    };
    let spelling = match &schema["properties"] {
        _ if is_text(schema) => Spelling::Text,
        fields if !is_text(&fields["name"]) => return None,
        fields if is_text(&fields["namespace"]) => Spelling::NameAndNamespace,
        _ => Spelling::NameAndKey,
    };
    Some(Referent::Object(kind, spelling))
}

fn tag_of(variant: &Value) -> Option<PathStep> {
    entries(&variant["properties"]).find_map(|(tag, field)| {
        Some(PathStep::Variant {
            tag: tag.clone(),
            name: field["const"].as_str()?.to_owned(),
        })
    })
}

/// The reference that a type of Kubernetes is, when a spec has it at `path`.
fn of_kubernetes(name: &str, path: &[PathStep]) -> Option<Reference> {
    let mut path = path.to_vec();
    let field = path.iter().rev().find_map(|step| match step {
        PathStep::Field(name) => Some(name.to_lowercase()),
        _ => None,
    });
    let field = field.unwrap_or_default();
    let by_name = |kind| Referent::Object(kind, Spelling::NameAndKey);
    let to = match name {
        "Container" | "EphemeralContainer" | "PodSpec" | "PodTemplateSpec" | "Volume" => Referent::Pods,
        "ConfigMapEnvSource" | "ConfigMapKeySelector" | "ConfigMapProjection" | "ConfigMapVolumeSource" => {
            by_name(Lent::ConfigMap)
        }
        "SecretEnvSource" | "SecretKeySelector" | "SecretProjection" => by_name(Lent::Secret),
        // Only its field says what this one names, as `imagePullSecrets` and `secretRef` do.
        "LocalObjectReference" if field.contains("secret") => by_name(Lent::Secret),
        "SecretReference" => Referent::Object(Lent::Secret, Spelling::NameAndNamespace),
        "SecretVolumeSource" => {
            path.push(PathStep::Field("secretName".to_owned()));
            Referent::Object(Lent::Secret, Spelling::Text)
        }
        _ => return None,
    };
    Some(Reference { path, to })
}

#[cfg(test)]
#[allow(dead_code, reason = "only their schemas are used")]
mod tests {
    use super::*;

    #[derive(JsonSchema)]
    struct Selector {
        name: String,
        key: String,
    }

    #[derive(JsonSchema)]
    #[schemars(rename_all = "camelCase")]
    struct Spec {
        client_secret: String,
        client_secret_ref: String,
        content: Option<crate::ConfigMapName>,
        credentials_secret_ref: Option<Selector>,
        #[schemars(extend("x-kubewright-refers-to" = "ConfigMap"))]
        guessed: String,
        name: String,
        #[schemars(extend("x-kubewright-refers-to" = "nothing"))]
        other_secret: String,
        pull_secrets: Vec<String>,
        secret_key: String,
        service_account_name: Option<String>,
        settings_config_map: String,
        shared_secret: Selector,
        tls_secret_name: String,
    }

    #[derive(JsonSchema)]
    struct Kind {
        spec: Spec,
    }

    #[test]
    fn a_field_of_the_authors_own_type_is_found_by_its_name() {
        let found: Vec<String> = references::<Kind>().iter().map(Reference::field).collect();
        let expected = [
            "clientSecretRef",
            "content",
            "credentialsSecretRef",
            "pullSecrets[*]",
            "serviceAccountName",
            "settingsConfigMap",
            "sharedSecret",
            "tlsSecretName",
        ];
        assert_eq!(found, expected.map(|field| format!("spec.{field}")));
        let mistakes = unknown_referents::<Kind>();
        assert!(
            mistakes.len() == 1 && mistakes[0].starts_with("guessed: "),
            "{mistakes:?}"
        );
    }
}
