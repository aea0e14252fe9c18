//! The changes to a CRD that stop an upgrade under OLM v1.
//!
//! It refuses more than breaks anything: whatever it does not know to be harmless. These are the rules of its preflight check, which
//! is crdify with descriptions and new values of an enum allowed.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::Version;
use kubewright_internal::json::{entries, items};
use kubewright_schema::node::{children, root, same, text, versions};
use serde_json::Value;

use crate::finding::{Finding, Report};

/// The path of a field, and what is refused of it.
type Refusal = (String, String);

/// A change of scope and the removal of a version are left to [`diff`](crate::diff).
pub fn refused_by_olm(old: &[Value], new: &[Value]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for old in old {
        let Some(new) = new.iter().find(|it| it["metadata"]["name"] == old["metadata"]["name"]) else {
            continue;
        };
        let mut refusals = BTreeMap::new();
        for before in versions(old) {
            if let Some(after) = versions(new).find(|it| it["name"] == before["name"]) {
                refusals.insert(text(&before["name"]).to_owned(), compare(root(before), root(after), ""));
            }
        }
        if new["spec"]["conversion"]["strategy"] != "Webhook" {
            let known = between_served_versions(old);
            for (pair, mut found) in between_served_versions(new) {
                found.retain(|refusal| known.get(&pair).is_none_or(|known| !known.contains(refusal)));
                refusals.insert(pair, found);
            }
        }
        let mut report = Report::new(old);
        for (version, found) in refusals {
            report.version = Some(version);
            for (path, what) in found {
                report.error("olm", &path, format!("OLM v1 refuses {what}"));
            }
        }
        findings.extend(report.findings);
    }
    findings
}

/// Without a webhook, each served version has to be an upgrade of each older one.
fn between_served_versions(crd: &Value) -> BTreeMap<String, Vec<Refusal>> {
    let mut served = Vec::from_iter(versions(crd).filter(|it| it["served"] == true));
    served.sort_by_key(|it| Version::parse(text(&it["name"])).priority());
    let mut refusals = BTreeMap::new();
    for (place, older) in served.iter().enumerate() {
        for newer in &served[place + 1..] {
            let pair = format!("{} to {}", text(&older["name"]), text(&newer["name"]));
            refusals.insert(pair, compare(root(older), root(newer), ""));
        }
    }
    refusals
}

fn compare(old: &Value, new: &Value, path: &str) -> Vec<Refusal> {
    let keywords: BTreeSet<&String> = entries(old).chain(entries(new)).map(|(keyword, _)| keyword).collect();
    let changed = keywords
        .into_iter()
        .filter(|keyword| !same(&old[keyword], &new[keyword]));
    let refused = changed.filter_map(|keyword| refusal(keyword, &old[keyword], &new[keyword]));
    let mut refusals = Vec::from_iter(refused.map(|what| (path.to_owned(), what)));
    let kept: BTreeMap<String, &Value> = children(new, path).collect();
    for (path, before) in children(old, path) {
        match kept.get(&path) {
            Some(after) => refusals.extend(compare(before, after, &path)),
            None => refusals.push((path, "the removal of a field".to_owned())),
        }
    }
    refusals
}

/// `None` if this change of one keyword is let through.
fn refusal(keyword: &str, old: &Value, new: &Value) -> Option<String> {
    let includes = |all: &Value, some: &Value| items(some).all(|one| items(all).any(|it| it == one));
    let bounds = old.as_f64().zip(new.as_f64());
    let is_allowed = match keyword {
        // The fields and the items are compared by themselves. The values of a map are not, so nothing in them may change.
        "description" | "properties" | "items" => true,
        "required" => includes(old, new),
        "enum" => !old.is_null() && includes(new, old),
        "maximum" | "maxItems" | "maxLength" | "maxProperties" => {
            new.is_null() || bounds.is_some_and(|(old, new)| new > old)
        }
        "minimum" | "minItems" | "minLength" | "minProperties" => {
            new.is_null() || bounds.is_some_and(|(old, new)| new < old)
        }
        // To Go, false and an empty list are the same as nothing.
        _ => {
            keyword != "default"
                && [old, new]
                    .iter()
                    .all(|it| it.is_null() || **it == false || it.as_array().is_some_and(Vec::is_empty))
        }
    };
    let change = match (old, new) {
        (Value::Null, _) => "a new",
        (_, Value::Null) => "the removal of",
        _ => "a change of",
    };
    (!is_allowed).then(|| format!("{change} `{keyword}`"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn crd(specs: &[(&str, &str)]) -> Value {
        let version = |(name, spec): &(&str, &str)| {
            let spec: Value = kubewright_internal::yaml::settings(format!("{{{spec}}}").as_bytes()).unwrap();
            json!({"name": name, "served": true, "schema": {"openAPIV3Schema": {"properties": {"spec": spec}}}})
        };
        json!({"metadata": {"name": "a"}, "spec": {"versions": specs.iter().map(version).collect::<Value>()}})
    }

    fn refused(old: Value, new: Value) -> String {
        Vec::from_iter(refused_by_olm(&[old], &[new]).iter().map(ToString::to_string)).join("\n")
    }

    #[test]
    fn only_what_is_known_to_be_harmless_passes() {
        let rule = |text: &str| format!("x-kubernetes-validations: [{{rule: '{text}'}}]");
        for (old, new, what) in [
            ("description: a", "description: b", ""),
            (
                "properties: {a: {}}",
                "properties: {a: {}, b: {default: 1, required: [c]}}",
                "",
            ),
            ("required: [a]", "", ""),
            ("enum: [a]", "enum: [b, a]", ""),
            ("maximum: 1, minLength: 2", "maximum: 2", ""),
            ("nullable: false", "", ""),
            ("", "default: false", "a new `default`"),
            ("required: [a]", "required: [a, b]", "a change of `required`"),
            ("enum: [a]", "", "the removal of `enum`"),
            ("minimum: 1", "minimum: 2", "a change of `minimum`"),
            ("pattern: a", "", "the removal of `pattern`"),
            (
                &rule("self > 1"),
                &rule("self > 0"),
                "a change of `x-kubernetes-validations`",
            ),
            (
                "additionalProperties: {description: a}",
                "additionalProperties: {}",
                "a change of `additionalProperties`",
            ),
        ] {
            let expected = if what.is_empty() {
                String::new()
            } else {
                format!("a v1 spec: OLM v1 refuses {what}")
            };
            assert_eq!(
                refused(crd(&[("v1", old)]), crd(&[("v1", new)])),
                expected,
                "{old} to {new}"
            );
        }
    }

    #[test]
    fn versions_are_compared_with_each_other_unless_a_webhook_converts_them() {
        let first = ("v1beta1", "properties: {a: {}}");
        let mut both = crd(&[("v1", "properties: {b: {}}"), first]);
        assert_eq!(
            refused(crd(&[first]), both.clone()),
            "a v1beta1 to v1 spec.a: OLM v1 refuses the removal of a field"
        );
        assert_eq!(refused(both.clone(), both.clone()), "");
        both["spec"]["conversion"]["strategy"] = "Webhook".into();
        assert_eq!(refused(crd(&[first]), both), "");
    }
}
