//! Tightens a schema where the type's `Deserialize` turns out to be stricter, in a way that a schema can say.

use std::collections::BTreeMap;

use kubewright_internal::json::items;
use kubewright_schema::node::{INT_OR_STRING, text};
use kubewright_schema::{Place, Step, extremes, least, visit};
use serde_json::{Map, Value, json};

use super::forms::{FORMS, Form, REPLACED_FORMATS};
use super::overlay::overlay;
use super::reader::{Reader, Refusal};

/// Mending a required field makes the documents round its neighbours readable, so that they can be mended in turn.
const ROUNDS: usize = 4;
const NONSENSE: &str = "any text!";

#[derive(Clone, PartialEq)]
enum Remedy {
    /// The value must also fit this.
    Demand(Value),
    /// The map's keys are these variants of an enum.
    Keys(Vec<String>),
    /// The field belongs to another variant, and this one does not ignore it.
    Forbid,
}

/// What one variant needs of a field.
struct Need {
    remedy: Option<Remedy>,
    steps: Vec<Step>,
}

pub(super) fn mend(schema: &mut Value, reader: Reader) {
    for _ in 0..ROUNDS {
        let before = schema.clone();
        for (pointer, needs) in needs(&before, reader) {
            let readers = || needs.iter().filter(|it| it.remedy != Some(Remedy::Forbid));
            let is_shared =
                |remedy: &Remedy| *remedy != Remedy::Forbid && readers().all(|it| it.remedy.as_ref() == Some(remedy));
            for need in &needs {
                match &need.remedy {
                    Some(remedy) if is_shared(remedy) => apply(schema.pointer_mut(&pointer), remedy),
                    Some(remedy) => drop(apply_in_variant(schema, &before, &need.steps, remedy)),
                    None => {}
                }
            }
        }
        if *schema == before {
            return;
        }
    }
}

/// By the place's pointer in the schema. Variants that share a field may read it as different types.
fn needs(schema: &Value, reader: Reader) -> BTreeMap<String, Vec<Need>> {
    let mut found = BTreeMap::<String, Vec<Need>>::new();
    visit(schema, &mut |place| {
        let Some(last) = place.steps.last() else { return true };
        if !last.is_required() && reader.refusal(place.surroundings()).is_some() {
            return false;
        }
        let is_in_variant = place
            .steps
            .iter()
            .any(|step| matches!(step, Step::Field { branch: Some(_), .. }));
        if is_in_variant && !last.is_required() && is_ignored(place, reader) {
            return false;
        }
        let remedy = remedy(place, reader, is_in_variant);
        let go_on = remedy != Some(Remedy::Forbid);
        let steps = if remedy.is_some() {
            place.steps.to_vec()
        } else {
            Vec::new()
        };
        found
            .entry(pointer(place.steps))
            .or_default()
            .push(Need { remedy, steps });
        go_on
    });
    found
}

/// A field that takes both a list and a bool is not read at all, or is free-form.
fn is_ignored(place: &Place<'_>, reader: Reader) -> bool {
    [json!([[]]), json!(true)]
        .into_iter()
        .all(|value| reader.refusal(place.document(value)).is_none())
}

fn remedy(place: &Place<'_>, reader: Reader, is_in_variant: bool) -> Option<Remedy> {
    let mut values = extremes(place.schema);
    values.retain(|value| !value.is_null());
    let refusals: Vec<Refusal> = values
        .iter()
        .filter_map(|value| reader.refusal(place.document(value.clone())))
        .collect();
    let first = refusals.first()?;
    let is_foreign =
        |it: &Refusal| it.message.starts_with("unknown field") || it.message.contains("expected unit variant");
    if is_in_variant && refusals.len() == values.len() && is_foreign(first) && !place.steps.last()?.is_required() {
        return Some(Remedy::Forbid);
    }
    if place.schema["additionalProperties"].is_object() {
        return enum_keys(place, reader);
    }
    if place.schema["type"] != "string" && place.schema[INT_OR_STRING] != true {
        return None;
    }
    constant(place, reader)
        .or_else(|| form(place, reader))
        .map(Remedy::Demand)
}

/// schemars lists an enum's variants as a map's keys only if they have no doc comments.
fn enum_keys(place: &Place<'_>, reader: Reader) -> Option<Remedy> {
    let entry = json!({NONSENSE: least(&place.schema["additionalProperties"])});
    let message = reader.refusal(place.document(entry))?.message;
    let listed = message.strip_prefix(&format!("unknown variant `{NONSENSE}`, expected "))?;
    Some(Remedy::Keys(
        listed.split('`').skip(1).step_by(2).map(str::to_owned).collect(),
    ))
}

/// A built-in kind reads only its own `apiVersion` and `kind`, and says which they are.
fn constant(place: &Place<'_>, reader: Reader) -> Option<Value> {
    if !matches!(place.steps.last()?.key()?, "apiVersion" | "kind") {
        return None;
    }
    let message = reader.refusal(place.document(NONSENSE.into()))?.message;
    let expected = message.strip_prefix(&format!("invalid value: string {NONSENSE:?}, expected "))?;
    reader
        .refusal(place.document(expected.into()))
        .is_none()
        .then(|| json!({"enum": [expected]}))
}

/// What the well-known types demand that the string here is read as. An untagged enum may be several of them.
fn form(place: &Place<'_>, reader: Reader) -> Option<Value> {
    let format = text(&place.schema["format"]);
    let variants: Vec<&Value> = items(&place.schema["anyOf"]).collect();
    let is_possible = |form: &&Form| form.format == format || variants.iter().any(|it| it["format"] == form.format);
    let mut forms: Vec<&Form> = FORMS
        .iter()
        .filter(is_possible)
        .filter(|form| has_form(place, reader, form))
        .collect();
    forms.dedup_by(|later, earlier| !later.format.is_empty() && later.format == earlier.format);
    let first = forms.first()?;
    let is_its_own = |variant: &&Value| !variant["enum"].is_null() || !variant["pattern"].is_null();
    let others = variants.into_iter().filter(is_its_own).cloned();
    let all: Vec<Value> = others.chain(forms.iter().map(|form| form.demand.clone())).collect();
    if all.len() > 1 {
        return Some(json!({"anyOf": all}));
    }
    let mut demand = first.demand.clone();
    // A `not` would refuse every number, as a number fits any pattern.
    if place.schema[INT_OR_STRING] == true && demand["not"].is_object() {
        demand["not"]["minimum"] = 1.into();
        demand["not"]["maximum"] = 0.into();
    }
    Some(demand)
}

/// A required neighbour may be unreadable too. serde reads the fields that are there before it misses any, so a document
/// with no neighbours shows what it makes of one. A flattened struct needs them all, and they may be of this form too.
fn has_form(place: &Place<'_>, reader: Reader, form: &Form) -> bool {
    let filled = |text: &str| place.document(text.into());
    let bare = |text: &str| without_neighbours(place.steps, text.into());
    let alike = |text: &str| {
        let mut document = filled(text);
        replace(&mut document, &least(&json!({"type": "string"})), form.reads[0]);
        document
    };
    let documents: [&dyn Fn(&str) -> Value; 3] = [&filled, &bare, &alike];
    documents.iter().any(|document| {
        let refusal = |text| reader.refusal(document(text));
        let usual = refusal(form.reads[0]);
        usual.as_ref().is_none_or(|it| it.message.starts_with("missing field"))
            && refusal(form.reads[1]) == usual
            && refusal(form.refuses).is_some_and(|miss| Some(miss) != usual)
    })
}

fn without_neighbours(steps: &[Step], value: Value) -> Value {
    steps.iter().rev().fold(value, |inner, step| match step.key() {
        Some(key) => json!({key: inner}),
        None => json!([inner]),
    })
}

fn replace(value: &mut Value, old: &Value, new: &str) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| replace(field, old, new)),
        Value::Array(all) => all.iter_mut().for_each(|item| replace(item, old, new)),
        _ if value == old => *value = new.into(),
        _ => {}
    }
}

pub(super) fn pointer(steps: &[Step]) -> String {
    let each = steps.iter().map(|step| match step {
        Step::Field { name, .. } => format!("/properties/{}", name.replace('~', "~0").replace('/', "~1")),
        Step::Entry(_) => "/additionalProperties".to_owned(),
        Step::Item(_) => "/items".to_owned(),
    });
    each.collect()
}

fn apply(schema: Option<&mut Value>, remedy: &Remedy) {
    let Some(schema) = schema else { return };
    let Value::Object(keywords) = schema else { return };
    match remedy {
        Remedy::Demand(demand) => {
            if keywords
                .get("format")
                .is_some_and(|format| REPLACED_FORMATS.contains(&text(format)))
            {
                keywords.remove("format");
            }
            // The new alternatives hold all of the old ones.
            if demand["anyOf"].is_array() {
                keywords.remove("anyOf");
            }
            overlay(schema, demand.clone());
        }
        Remedy::Keys(keys) => {
            if let Some(values) = keywords.remove("additionalProperties") {
                let fields: Map<String, Value> = keys.iter().map(|key| (key.clone(), values.clone())).collect();
                keywords.insert("properties".to_owned(), fields.into());
            }
        }
        Remedy::Forbid => {}
    }
}

/// Adds a remedy to the branch of the innermost variant on the way. What cannot be said there is left for the search.
fn apply_in_variant(schema: &mut Value, before: &Value, steps: &[Step], remedy: &Remedy) -> Option<()> {
    let (start, branch) = steps.iter().enumerate().rev().find_map(|(index, step)| match step {
        Step::Field {
            branch: Some(branch), ..
        } => Some((index, branch)),
        _ => None,
    })?;
    let (mut demand, within) = match remedy {
        Remedy::Demand(demand) => (demand.clone(), &steps[start..]),
        Remedy::Forbid => (
            json!({"not": {"required": [steps.last()?.key()?]}}),
            &steps[start..steps.len() - 1],
        ),
        Remedy::Keys(_) => return None,
    };
    for step in within.iter().rev() {
        demand = match step {
            Step::Field { name, .. } => json!({"properties": {name: demand}}),
            Step::Item(_) => json!({"items": demand}),
            Step::Entry(_) => return None,
        };
    }
    let holder = pointer(&steps[..start]);
    let place = holder.clone() + &find(before.pointer(&holder)?, branch)?;
    overlay(schema.pointer_mut(&place)?, json!({"allOf": [demand]}));
    Some(())
}

/// The pointer of a branch among a schema's own.
fn find(schema: &Value, branch: &Value) -> Option<String> {
    ["allOf", "anyOf", "oneOf"].into_iter().find_map(|junctor| {
        items(&schema[junctor]).enumerate().find_map(|(index, part)| {
            let inner = if part == branch {
                String::new()
            } else {
                find(part, branch)?
            };
            Some(format!("/{junctor}/{index}{inner}"))
        })
    })
}
