//! Does what an apply does, here and not in the API server, so that the result can be changed before it is stored.

use kubewright_internal::json::entries;
use serde_json::{Value, json};

use super::declared_fields;
use super::holders::Holders;
use super::path::Segment;

/// `live` with every value of `desired`.
pub(super) fn merge(live: &Value, desired: &Value, holders: &Holders<'_>) -> Value {
    match (live, desired) {
        _ if holders.is_atomic() => desired.clone(),
        (Value::Object(fields), Value::Object(_)) => {
            let mut merged = fields.clone();
            for (name, wanted) in entries(desired) {
                let inner = holders.of_part(&Segment::Field(name.clone()), &live[name]);
                merged.insert(name.clone(), merge(&live[name], wanted, &inner));
            }
            merged.into()
        }
        (Value::Array(items), Value::Array(wanted))
            if holders.own_items() || declared_fields::keys_of_all(wanted).is_some() =>
        {
            // Our items come in our order, and the others keep their places among them.
            let mut merged = wanted.clone();
            let mut theirs = Vec::new();
            for (index, item) in items.iter().enumerate() {
                match holders.counterpart(item, desired) {
                    Some(place) => {
                        merged[place] = merge(item, &wanted[place], &holders.of_part(&Segment::Item(index), item))
                    }
                    None => theirs.push((index, item)),
                }
            }
            for (index, item) in theirs {
                merged.insert(index.min(merged.len()), item.clone());
            }
            merged.into()
        }
        _ => desired.clone(),
    }
}

/// Gives `body` the value that `live` has at `path`, unless it has one there.
pub(super) fn carry(live: &Value, body: &mut Value, holders: &Holders<'_>, path: &[Segment]) {
    let Some((segment, rest)) = path.split_first() else {
        if body.is_null() {
            *body = live.clone();
        }
        return;
    };
    let part = segment.of(live);
    let needs_an_item = rest.iter().any(|segment| matches!(segment, Segment::Item(_)));
    let counterpart = match segment {
        Segment::Item(_) => holders.counterpart(part, body).and_then(|place| body.get_mut(place)),
        Segment::Field(name) if needs_an_item => body.get_mut(name),
        Segment::Field(name) => {
            let absent = if rest.is_empty() { Value::Null } else { json!({}) };
            body.as_object_mut().map(|fields| fields.entry(name).or_insert(absent))
        }
    };
    if let Some(counterpart) = counterpart {
        carry(part, counterpart, &holders.of_part(segment, part), rest);
    }
}

/// A merge patch that makes `wanted` of `live`. It holds all of `wanted`, so that it does not depend on an earlier
/// patch that was only a dry run.
pub(super) fn patch(live: &Value, wanted: &Value) -> Value {
    let mut patch = wanted.clone();
    if let Value::Object(fields) = &mut patch {
        for (name, old) in entries(live) {
            let new = wanted.get(name).map_or(Value::Null, |new| self::patch(old, new));
            fields.insert(name.clone(), new);
        }
    }
    patch
}
