//! Whether a schema still allows, and means, everything that it did.

use kubewright_internal::cel::field;
use kubewright_internal::json::{entries, items};
use kubewright_schema::node::{
    EMBEDDED, INT_OR_STRING, LIST_KEYS, LIST_TYPE, MAP_TYPE, PRESERVE, RULES, brief, same, text,
};
use kubewright_schema::pattern::{self, Comparison};
use kubewright_schema::validate;
use serde_json::{Value, json};

use crate::cel;
use crate::finding::Report;

pub(super) fn compare(old: &Value, new: &Value, path: &str, report: &mut Report) {
    if old == new {
        return;
    }
    let kind = |schema: &Value| {
        if schema[INT_OR_STRING] == true {
            "int-or-string".to_owned()
        } else {
            schema["type"].as_str().unwrap_or("any").to_owned()
        }
    };
    if kind(old) != kind(new) {
        return report.error(
            "type-changed",
            path,
            format!("its type changed from {} to {}", kind(old), kind(new)),
        );
    }
    meaning(old, new, path, report);
    limits(old, new, path, report);
    rules(old, new, path, report);
    let standard =
        |name: &str| (path.is_empty() || new[EMBEDDED] == true) && ["apiVersion", "kind", "metadata"].contains(&name);
    for (name, before) in entries(&old["properties"]) {
        let path = format!("{path}.{name}");
        match new["properties"]
            .get(name)
            .or(new.get("additionalProperties").filter(|inner| inner.is_object()))
        {
            Some(after) => compare(before, after, &path, report),
            None if standard(name) => {}
            None if new[PRESERVE] == true => {
                report.warn("field-removed", &path, "it left the schema, but is still stored")
            }
            None => report.error("field-removed", &path, "the field was removed"),
        }
    }
    for (name, after) in entries(&new["properties"]).filter(|(name, _)| old["properties"].get(name).is_none()) {
        let path = format!("{path}.{name}");
        if standard(name) {
            compare(&json!({"type": after["type"]}), after, &path, report);
        } else if old[PRESERVE] == true {
            report.warn(
                "type-changed",
                &path,
                "it could hold anything before, and now has a schema",
            );
        }
    }
    for keyword in ["items", "additionalProperties"]
        .into_iter()
        .filter(|keyword| old[keyword].is_object() || old[keyword] == true)
    {
        match &new[keyword] {
            after if after.is_object() => compare(&old[keyword], after, &format!("{path}[*]"), report),
            after if *after == true || new[PRESERVE] == true => {}
            _ => report.error(
                "field-removed",
                &format!("{path}[*]"),
                "its entries are no longer stored",
            ),
        }
    }
}

fn meaning(old: &Value, new: &Value, path: &str, report: &mut Report) {
    let merging = |schema: &Value| {
        let mut keys: Vec<&str> = items(&schema[LIST_KEYS]).map(text).collect();
        keys.sort_unstable();
        let unset = if schema["type"] == "array" {
            "atomic"
        } else {
            "granular"
        };
        let strategy = schema[LIST_TYPE]
            .as_str()
            .or(schema[MAP_TYPE].as_str())
            .unwrap_or(unset);
        if keys.is_empty() {
            strategy.to_owned()
        } else {
            format!("{strategy} by {}", keys.join(" and "))
        }
    };
    if merging(old) != merging(new) {
        let what = if old["type"] == "array" { "list" } else { "map" };
        report.error(
            "list-type-changed",
            path,
            format!("its {what} type changed from {} to {}", merging(old), merging(new)),
        );
    }
    match (&old["default"], &new["default"]) {
        (before, after) if same(before, after) => {}
        (Value::Null, after) => report.warn(
            "default-added",
            path,
            format!("objects without it now get {}", brief(after)),
        ),
        (before, Value::Null) => report.error(
            "default-removed",
            path,
            format!("its default {} was removed", brief(before)),
        ),
        (before, after) => {
            report.error(
                "default-changed",
                path,
                format!("its default changed from {} to {}", brief(before), brief(after)),
            );
        }
    }
    if old["nullable"] == true && new["nullable"] != true {
        report.error("nullable-removed", path, "it is no longer nullable");
    }
    if old[PRESERVE] == true && new[PRESERVE] != true {
        report.error("field-removed", path, "its unknown fields are now dropped");
    }
    if old[EMBEDDED] != true && new[EMBEDDED] == true {
        report.error("type-changed", path, "it must now be a whole resource");
    }
}

/// The checks on the value itself, which are all that a branch of `oneOf` can have.
fn limits(old: &Value, new: &Value, path: &str, report: &mut Report) {
    for name in missing(&new["required"], &old["required"]).map(text) {
        if new["properties"][name]["default"].is_null()
            && !(path.is_empty() && ["apiVersion", "kind", "metadata"].contains(&name))
        {
            report.error(
                "required-added",
                &format!("{path}.{name}"),
                "it is now required, and has no default",
            );
        }
    }
    // If every value can be listed, it does not matter how the limits are written.
    if old["enum"].is_array() {
        let lost: Value = items(&old["enum"])
            .filter(|it| validate::fits(old, it) && !validate::fits(new, it))
            .cloned()
            .collect();
        if lost != json!([]) {
            report.error("enum-narrowed", path, format!("it no longer allows {}", brief(&lost)));
        }
        return;
    }
    if new["enum"].is_array() {
        report.error(
            "enum-narrowed",
            path,
            format!("it now allows only {}", brief(&new["enum"])),
        );
    }
    bounds(old, new, path, report);
    let formats = (text(&old["format"]), text(&new["format"]));
    let narrower = match formats {
        ("int64", "int32") | ("double", "float") => true,
        (before, after) => new["type"] != "integer" && new["type"] != "number" && !after.is_empty() && before != after,
    };
    if narrower {
        report.error(
            "format-changed",
            path,
            format!("its format changed from {:?} to {:?}", formats.0, formats.1),
        );
    }
    if old["pattern"] != new["pattern"]
        && let Some(after) = new["pattern"].as_str()
    {
        let effect = match pattern::compare(text(&old["pattern"]), after) {
            Comparison::NoTighter => None,
            Comparison::Refuses(example) => Some(format!("refuses {example:?}")),
            Comparison::Unknown => Some("may refuse what was allowed".to_owned()),
        };
        if let Some(effect) = effect {
            report.error("pattern-tightened", path, format!("its new pattern {after} {effect}"));
        }
    }
    alternatives(old, new, path, report);
}

fn bounds(old: &Value, new: &Value, path: &str, report: &mut Report) {
    for keyword in [
        "minimum",
        "minItems",
        "minLength",
        "minProperties",
        "maximum",
        "maxItems",
        "maxLength",
        "maxProperties",
    ] {
        let (sign, exclusive) = if keyword.starts_with("min") {
            (-1.0, "exclusiveMinimum")
        } else {
            (1.0, "exclusiveMaximum")
        };
        // Higher is looser.
        let room = |schema: &Value| {
            let strict = keyword.ends_with("imum") && schema[exclusive] == true;
            match schema[keyword].as_f64().map(|bound| bound * sign) {
                Some(bound) if strict && schema["type"] == "integer" => (bound.ceil() - 1.0, true),
                Some(bound) => (bound, !strict),
                None if sign < 0.0 && keyword != "minimum" => (0.0, true),
                None => (f64::INFINITY, true),
            }
        };
        let shown = |schema: &Value| match &schema[keyword] {
            Value::Null => "none".to_owned(),
            bound if keyword.ends_with("imum") && schema[exclusive] == true => format!("{} (exclusive)", brief(bound)),
            bound => brief(bound),
        };
        if room(new) < room(old) {
            report.error(
                "bound-tightened",
                path,
                format!("its {keyword} changed from {} to {}", shown(old), shown(new)),
            );
        }
    }
    if let Some(step) = new["multipleOf"].as_f64()
        && old["multipleOf"]
            .as_f64()
            .or((old["type"] == "integer").then_some(1.0))
            .is_none_or(|old| old % step != 0.0)
    {
        report.error("bound-tightened", path, format!("it must now be a multiple of {step}"));
    }
}

fn alternatives(old: &Value, new: &Value, path: &str, report: &mut Report) {
    // A branch holds together with its parent, so a field that the parent requires need not be required again.
    let allows = |before: &Value, after: &Value| {
        let mut before = if before.is_object() { before.clone() } else { json!({}) };
        before["required"] = items(&before["required"])
            .chain(items(&old["required"]))
            .cloned()
            .collect();
        is_no_tighter(&before, after, old)
    };
    let cases: Vec<&Value> = items(&old["oneOf"]).chain(items(&old["anyOf"])).collect();
    for junctor in ["oneOf", "anyOf"]
        .into_iter()
        .filter(|junctor| new[junctor].is_array() && old[junctor] != new[junctor])
    {
        let covered = |before: &Value| items(&new[junctor]).any(|after| allows(before, after));
        let widened = junctor == "anyOf" || old["anyOf"].is_null();
        if !(widened
            && if cases.is_empty() {
                covered(old)
            } else {
                cases.iter().all(|case| covered(case))
            })
        {
            report.error(
                "alternative-removed",
                path,
                format!("its {junctor} no longer allows all that it did"),
            );
        }
    }
    if items(&new["allOf"]).any(|after| !items(&old["allOf"]).chain([old]).any(|before| allows(before, after))) {
        report.error("alternative-removed", path, "its allOf demands more");
    }
    let refuses_more = match (&old["not"]["anyOf"], &new["not"]["anyOf"]) {
        (before, after @ Value::Array(_)) => missing(after, before).count() > 0,
        _ => new["not"].is_object() && old["not"] != new["not"],
    };
    if refuses_more {
        report.error("alternative-removed", path, "its `not` changed");
    }
}

/// For two branches. `outside` is the old schema that the first one belongs to.
fn is_no_tighter(old: &Value, new: &Value, outside: &Value) -> bool {
    let mut report = Report::default();
    limits(old, new, "branch", &mut report);
    let inner = |old: &Value, new: &Value, outside: &Value| {
        outside.is_null() || is_no_tighter(if old.is_null() { outside } else { old }, new, outside)
    };
    report.errors() == 0
        && entries(&new["properties"])
            .all(|(name, field)| inner(&old["properties"][name], field, &outside["properties"][name]))
        && new
            .get("items")
            .is_none_or(|item| inner(&old["items"], item, &outside["items"]))
}

fn rules(old: &Value, new: &Value, path: &str, report: &mut Report) {
    let is_new = |steps: &[&str]| {
        let find = |root| {
            steps.iter().try_fold(root, |schema: &Value, step| {
                let mut fields = entries(&schema["properties"]);
                fields
                    .find(|(name, _)| name == step || field(name).as_deref() == Some(step))
                    .map(|(_, inner)| inner)
            })
        };
        find(old).is_none() && find(new).is_some_and(|field| field["default"].is_null())
    };
    for rule in items(&new[RULES]) {
        let alike =
            items(&old[RULES]).filter(|other| other["optionalOldSelf"] == true || rule["optionalOldSelf"] != true);
        let known: Vec<&str> = alike.map(|other| text(&other["rule"])).collect();
        if !known.contains(&text(&rule["rule"])) && !cel::is_implied(text(&rule["rule"]), &known, &is_new) {
            report.error(
                "rule-tightened",
                path,
                format!("the rule {} is new, or may refuse more", brief(&rule["rule"])),
            );
        }
    }
}

pub(super) fn missing<'a>(old: &'a Value, new: &'a Value) -> impl Iterator<Item = &'a Value> {
    items(old).filter(|item| !items(new).any(|other| same(item, other)))
}
