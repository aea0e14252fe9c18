use serde_json::{Value, json};

use crate::Severity;

fn crd(field: &str) -> Value {
    let field: Value = kubewright_internal::yaml::settings(format!("{{{field}}}").as_bytes()).unwrap();
    let schema = json!({"type": "object", "properties": {"spec": field}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    json!({"metadata": {"name": "a"}, "spec": {"scope": "Cluster", "versions": [version]}})
}

fn breaks(old: &Value, new: &Value) -> String {
    let findings = super::diff(std::slice::from_ref(old), std::slice::from_ref(new));
    findings
        .iter()
        .filter(|it| it.severity == Severity::Error)
        .map(|it| it.code)
        .collect::<Vec<_>>()
        .join(" ")
}

/// From loose to tight is the named break, and the way back is none.
#[test]
fn tightening_breaks_and_loosening_passes() {
    let rule = |text: &str| format!("x-kubernetes-validations: [{{rule: '{text}'}}]");
    let variant = |name: &str| format!("{{required: [t], properties: {{t: {{enum: [{name}]}}}}}}");
    let tagged = |names: &[&str]| {
        format!(
            "properties: {{t: {{}}}}, oneOf: [{}]",
            names.iter().map(|name| variant(name)).collect::<Vec<_>>().join(",")
        )
    };
    for (loose, tight, code) in [
        ("properties: {a: {}, b: {}}", "properties: {a: {}}", "field-removed"),
        ("x-kubernetes-preserve-unknown-fields: true", "", "field-removed"),
        (
            "properties: {a: {}}",
            "properties: {a: {}}, required: [a]",
            "required-added",
        ),
        ("maximum: 5", "maximum: 5, exclusiveMaximum: true", "bound-tightened"),
        ("minimum: -1", "minimum: 0", "bound-tightened"),
        ("minLength: 0", "minLength: 1", "bound-tightened"),
        ("items: {}", "items: {maxLength: 9}", "bound-tightened"),
        ("multipleOf: 2", "multipleOf: 4", "bound-tightened"),
        ("enum: [a, b]", "enum: [b]", "enum-narrowed"),
        ("pattern: '^[a-c]$'", "enum: [b]", "enum-narrowed"),
        ("pattern: '^[a-z0-9]+$'", "pattern: '^[a-z]+$'", "pattern-tightened"),
        ("", "pattern: a", "pattern-tightened"),
        (
            "type: integer, format: int64",
            "type: integer, format: int32",
            "format-changed",
        ),
        ("nullable: true", "", "nullable-removed"),
        ("default: 1", "", "default-removed"),
        ("", &rule("self.a"), "rule-tightened"),
        (&rule("self.a || self.b"), &rule("self.b"), "rule-tightened"),
        (&rule("self.b"), &rule("self.a && (self.b)"), "rule-tightened"),
        (&rule("size(self) <= 9"), &rule("size(self) < 9"), "rule-tightened"),
        (&tagged(&["a", "b", "c"]), &tagged(&["c", "a"]), "alternative-removed"),
    ] {
        assert_eq!(breaks(&crd(loose), &crd(tight)), code, "{loose} -> {tight}");
        assert_eq!(breaks(&crd(tight), &crd(loose)), "", "{tight} -> {loose}");
    }
}

#[test]
fn some_changes_break_either_way_and_some_neither() {
    let guarded = "properties: {a: {}}, x-kubernetes-validations: [{rule: '!has(self.a) || self.a > 1'}]";
    assert_eq!(
        breaks(&crd("properties: {}"), &crd(guarded)),
        "",
        "the rule is about a new field"
    );
    assert_eq!(breaks(&crd("properties: {a: {}}"), &crd(guarded)), "rule-tightened");
    assert_eq!(
        breaks(&crd(""), &crd("required: [a], properties: {a: {default: 1}}")),
        ""
    );
    for (a, b, code) in [
        ("type: string", "type: object", "type-changed"),
        ("default: 1", "default: 2", "default-changed"),
        (
            "type: array",
            "type: array, x-kubernetes-list-type: set",
            "list-type-changed",
        ),
        ("type: array", "type: array, x-kubernetes-list-type: atomic", ""),
        (
            "description: a, default: 1, enum: [1, 2]",
            "description: b, default: 1.0, enum: [2, 1]",
            "",
        ),
        (
            "x-kubernetes-validations: [{rule: 'self.a>1', message: a}]",
            "x-kubernetes-validations: [{rule: '(self.a > 1)'}]",
            "",
        ),
    ] {
        assert_eq!(
            [breaks(&crd(a), &crd(b)), breaks(&crd(b), &crd(a))],
            [code, code],
            "{a} <-> {b}"
        );
    }
    for (pointer, value, code) in [
        ("/spec/scope", json!("Namespaced"), "scope-changed"),
        ("/spec/versions/0/served", json!(false), "version-removed"),
        ("/spec/versions/0/name", json!("v2"), "version-removed"),
        ("/metadata/name", json!("b"), "crd-removed"),
    ] {
        let mut new = crd("");
        *new.pointer_mut(pointer).unwrap() = value;
        assert_eq!(breaks(&crd(""), &new), code);
    }
}
