//! Looks for a value that the API server would store, and the type could not read.

use kubewright_internal::cel;
use kubewright_internal::json::{entries, items};
use kubewright_schema::node::{INT_OR_STRING, RULES, brief, text};
use kubewright_schema::validate::{fill, fits};
use kubewright_schema::{Place, Step, extremes, least, visit};
use serde_json::Value;

use super::mend::pointer;
use super::problems::{Problems, UNCHECKED};
use super::reader::{Reader, Refusal};

/// A value that is admitted and cannot be read.
struct Find {
    path: String,
    /// Its steps from the root.
    depth: usize,
    value: Value,
    refusal: Refusal,
    fix: &'static str,
    /// Whether the author has said that the schema does not tell all here.
    is_excused: bool,
    /// Whether the fault is known to be here, and not in some field further in.
    is_exact: bool,
}

pub(super) fn unreadable_values(schema: &Value, reader: Reader, problems: &mut Problems) {
    let search = Search { schema, reader };
    let mut finds: Vec<Find> = Vec::new();
    // Whether the walk is still inside the last find.
    let mut is_inside = false;
    visit(schema, &mut |place| {
        match finds.last_mut() {
            Some(find) if is_inside && place.steps.len() > find.depth => return search.narrow(find, place),
            _ => is_inside = false,
        }
        let Some(find) = search.at(place) else { return true };
        is_inside = true;
        finds.push(find);
        true
    });
    let mut reported = Vec::new();
    for find in finds.into_iter().filter(|find| !find.is_excused) {
        if !reported.contains(&find.path) {
            let value = brief(&find.value);
            let why = find.refusal.message;
            let fix = find.fix;
            let problem = format!(
                "the API server would store {value}, which the type cannot read ({why}); {fix}. To accept that, \
                 add `#[schemars(extend({UNCHECKED:?} = true))]` to the field"
            );
            problems.add(&find.path, problem);
            reported.push(find.path);
        }
    }
}

struct Search<'a> {
    schema: &'a Value,
    reader: Reader,
}

impl Search<'_> {
    /// `Err` if `value` would be stored here and not read, and `Ok(false)` if it would not be stored.
    fn try_value(&self, place: &Place<'_>, value: &Value) -> Result<bool, Refusal> {
        let mut document = place.document(value.clone());
        fill(self.schema, &mut document);
        match self.reader.refusal(document.clone()) {
            None => Ok(true),
            Some(refusal) if fits(self.schema, &document) => Err(refusal),
            Some(_) => Ok(false),
        }
    }

    fn at(&self, place: &Place<'_>) -> Option<Find> {
        let mut values = extremes(place.schema).into_iter();
        let (value, refusal) = values.find_map(|value| Some((value.clone(), self.try_value(place, &value).err()?)))?;
        let has_parts = value.is_object() || value.is_array();
        Some(Find {
            path: place.path(),
            depth: place.steps.len(),
            fix: fix(place.schema),
            is_excused: self.is_excused(place),
            is_exact: !has_parts,
            value,
            refusal,
        })
    }

    /// Moves a find to the required field inside it that is at fault, if `place` is that. Returns whether to look further in.
    fn narrow(&self, find: &mut Find, place: &Place<'_>) -> bool {
        let is_optional = |step: &Step| matches!(step, Step::Field { .. }) && !step.is_required();
        if find.is_exact || place.steps.last().is_some_and(is_optional) {
            return false;
        }
        let value = least(place.schema);
        if self.try_value(place, &value) != Err(find.refusal.clone()) {
            return false;
        }
        let has_parts = value.is_object() || value.is_array();
        // serde gives a bad key the path of its entry, where no other value would help.
        let is_named = serde_path(place.steps) == find.refusal.path && !self.has_bad_key(place, &find.refusal);
        let can_cure = || {
            extremes(place.schema)
                .iter()
                .any(|other| self.try_value(place, other) == Ok(true))
        };
        let is_tag = place.schema["enum"].is_array();
        if is_named || (!has_parts && !is_tag && can_cure()) {
            find.path = place.path();
            find.value = value;
            find.fix = fix(place.schema);
            find.is_excused = self.is_excused(place);
            find.is_exact = !has_parts;
        } else if self.is_excused(place) && serde_path(place.steps).starts_with(&find.refusal.path) {
            // The fault may well be here.
            find.is_excused = true;
        }
        true
    }

    fn has_bad_key(&self, place: &Place<'_>, refusal: &Refusal) -> bool {
        let fails_alike = |value: Value| self.reader.refusal(place.document(value)).as_ref() == Some(refusal);
        matches!(place.steps.last(), Some(Step::Entry(_))) && fails_alike(true.into()) && fails_alike(1.into())
    }

    /// A field is left alone if it is marked, or free-form, or if a CEL rule may refuse what the schema admits.
    fn is_excused(&self, place: &Place<'_>) -> bool {
        let name = place.steps.iter().rev().find_map(|step| match step {
            Step::Field { name, .. } => cel::field(name),
            _ => None,
        });
        let is_free_form = place.schema["type"].is_null() && place.schema[INT_OR_STRING] != true;
        let last_field = place.steps.iter().rposition(|step| matches!(step, Step::Field { .. }));
        is_free_form
            || (0..=place.steps.len()).any(|depth| {
                let schema = self
                    .schema
                    .pointer(&pointer(&place.steps[..depth]))
                    .unwrap_or(&Value::Null);
                // A rule with `oldSelf` does not run when an object is created.
                let mut rules = items(&schema[RULES])
                    .map(|it| text(&it["rule"]))
                    .filter(|rule| !rule.contains("oldSelf"));
                let is_about_it = |rule: &str| {
                    let mut words = rule.split(|c: char| !c.is_alphanumeric() && c != '_');
                    last_field.is_none_or(|field| depth > field) || words.any(|word| Some(word) == name.as_deref())
                };
                schema[UNCHECKED] == true || rules.any(is_about_it)
            })
    }
}

/// The path as serde reports it.
fn serde_path(steps: &[Step]) -> String {
    let each = steps
        .iter()
        .map(|step| step.key().map_or_else(|| "[0]".to_owned(), |key| format!(".{key}")));
    each.collect::<String>().trim_start_matches('.').to_owned()
}

/// schemars drops `regex`, `range` and `length` from a field of a named type, so the advice is to use `extend`.
fn fix(schema: &Value) -> &'static str {
    match text(&schema["type"]) {
        "string" => {
            r#"add `#[schemars(extend("pattern" = "..", "maxLength" = N))]`, or use a `String` and parse it in `reconcile`"#
        }
        "integer" | "number" => r#"add `#[schemars(extend("minimum" = N, "maximum" = N))]`"#,
        "array" => r#"add `#[schemars(extend("minItems" = N, "maxItems" = N))]`, or a CEL rule that refuses it"#,
        _ if schema["additionalProperties"].is_object() => {
            "a CRD cannot check keys, so use `String` keys, or a list of structs"
        }
        _ => "add a CEL rule that refuses it, or make the field at fault a plain type and check it in `reconcile`",
    }
}

/// Reports the names that a struct reads and its schema lacks.
pub(super) fn dropped_fields(schema: &Value, reader: Reader, problems: &mut Problems) {
    visit(schema, &mut |place| {
        let fields = &place.schema["properties"];
        if place.steps.is_empty() || !fields.is_object() {
            return true;
        }
        let names = reader.field_names(place.steps);
        // Otherwise the struct takes the shape of another type, through `#[schemars(with)]`.
        if entries(fields).all(|(name, _)| names.contains(&name.as_str())) {
            for name in names.iter().filter(|name| fields.get(name).is_none()) {
                let fix = "remove the `alias` or `#[schemars(skip)]`; to rename a field, add a version";
                problems.add(
                    &format!("{}.{name}", place.path()),
                    format!("Rust reads this field, but the API server would drop it; {fix}"),
                );
            }
        }
        true
    });
}
