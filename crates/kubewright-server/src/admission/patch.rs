//! From what a mutator has changed to a JSON patch. Only the parts that differ are decoded, as most of an object does not.

use std::collections::BTreeMap;

use json_patch::Patch;
use kubewright_internal::list_items::InItsPlace;
use kubewright_internal::rebase::rebase;
use kubewright_internal::shape::Shape;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// Each level reads the text once more, so only `metadata`, `spec` and their fields are looked at one by one.
const LEVELS: usize = 2;

/// The patch that changes `sent` as the Rust value was changed from `before` into `after`.
pub(super) fn between(sent: &RawValue, before: &RawValue, after: &RawValue) -> serde_json::Result<Patch> {
    if before.get() == after.get() {
        return Ok(Patch::default());
    }
    let [sent, before, after] = changed_parts([Some(sent), Some(before), Some(after)], LEVELS)?;
    let [sent, before, after] = [sent, before, after].map(Option::unwrap_or_default);
    let changed = rebase(&sent, &before, &after, Shape::ANY, InItsPlace::Renamed);
    Ok(json_patch::diff(&sent, &changed))
}

/// The three texts as values, without the fields in which the last two agree.
fn changed_parts(texts: [Option<&RawValue>; 3], levels: usize) -> serde_json::Result<[Option<Value>; 3]> {
    let objects = texts.map(|text| text.filter(|_| levels > 0).and_then(fields_of));
    let [Some(sent), Some(before), Some(after)] = objects else {
        let [sent, before, after] = texts.map(|text| text.map(|it| serde_json::from_str(it.get())).transpose());
        return Ok([sent?, before?, after?]);
    };
    let mut parts: [Map<String, Value>; 3] = Default::default();
    let added = after.keys().filter(|name| !before.contains_key(*name));
    for name in before.keys().chain(added) {
        let field = [&sent, &before, &after].map(|fields| fields.get(name).copied());
        if field[1].map(RawValue::get) != field[2].map(RawValue::get) {
            for (part, value) in parts.iter_mut().zip(changed_parts(field, levels - 1)?) {
                part.extend(value.map(|value| (name.clone(), value)));
            }
        }
    }
    Ok(parts.map(|fields| Some(fields.into())))
}

fn fields_of(text: &RawValue) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(text.get()).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::*;

    fn any_value(random: &mut fastrand::Rng, depth: u8) -> Value {
        match random.u8(..if depth == 0 { 3 } else { 9 }) {
            0 => Value::Null,
            1 | 2 => random.u8(..2).into(),
            3 => json!([any_value(random, depth - 1)]),
            _ => {
                let names = Vec::from_iter(["a", "b/~", "c"].into_iter().filter(|_| random.u8(..4) > 0));
                names.into_iter().map(|it| (it, any_value(random, depth - 1))).collect()
            }
        }
    }

    #[test]
    fn the_patch_is_that_of_the_whole_objects() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut varied = |from: &Value| {
                let mut value = from.clone();
                json_patch::merge(&mut value, &json!({"a": any_value(&mut random, 3)}));
                value
            };
            let sent = varied(&json!({"c": {"a": 1}}));
            let before = varied(&sent);
            let after = varied(&before);
            let texts = [&sent, &before, &after].map(|it| to_raw_value(it).unwrap());
            let mut patched = sent.clone();
            json_patch::patch(&mut patched, &between(&texts[0], &texts[1], &texts[2]).unwrap()).unwrap();
            let whole = rebase(&sent, &before, &after, Shape::ANY, InItsPlace::Renamed);
            assert_eq!(patched, whole, "seed {seed}");
        }
    }
}
