//! What a conversion keeps in an object's annotations: stashes, and the content of an object that cannot be converted.

use kubewright_internal::json::entries;
use kubewright_internal::unconverted::Unconverted;
use serde_json::{Map, Value, json};

use super::object::Converted;
use super::path::{self, Path};
use super::stash::Stash;

/// The API server refuses a conversion whose annotations have more bytes.
const LIMIT: usize = 256 << 10;

fn group_and_version(object: &Value) -> (&str, &str) {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    api_version.split_once('/').unwrap_or_default()
}

fn stash_name(object: &Value) -> String {
    let (group, version) = group_and_version(object);
    Stash::prefix(group) + version
}

fn take(object: &mut Value, name: &str) -> Option<Value> {
    object
        .pointer_mut("/metadata/annotations")?
        .as_object_mut()?
        .remove(name)
}

fn set(object: &mut Value, name: &str, text: Value) -> Result<(), String> {
    let mut all = object["metadata"]["annotations"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    all.insert(name.to_owned(), text);
    let size: usize = all
        .iter()
        .map(|(name, it)| name.len() + it.as_str().map_or(0, str::len))
        .sum();
    if size > LIMIT {
        return Err(format!("it is too large for the annotation {name}"));
    }
    let metadata = object.get_mut("metadata").and_then(Value::as_object_mut);
    metadata
        .ok_or("it has no metadata")?
        .insert("annotations".to_owned(), all.into());
    Ok(())
}

/// Puts back what was stashed for the new version, and stashes the `homeless` fields of the old one. The stashes of
/// other versions stay, whatever the author's code does with annotations.
pub(super) fn swap_stashes(
    source: &Value,
    converted: &mut Converted,
    homeless: &[Path],
    is_for_storage: bool,
) -> Result<(), String> {
    let object = &mut converted.object;
    let (prefix, old, new) = (
        Stash::prefix(group_and_version(source).0),
        stash_name(source),
        stash_name(object),
    );
    for (name, text) in entries(&source["metadata"]["annotations"]).filter(|(name, _)| name.starts_with(&prefix)) {
        take(object, name);
        if *name == new {
            let stash: Stash = serde_json::from_str(text.as_str().unwrap_or_default()).unwrap_or_default();
            stash.put_back(object, &converted.target_shape, !is_for_storage);
        } else if *name != old {
            set(object, name, text.clone())?;
        }
    }
    if homeless.is_empty() {
        return Ok(());
    }
    let mut stash = Stash::default();
    for field in homeless {
        stash.add(source, &converted.source_shape, field);
    }
    set(object, &old, json!(stash).to_string().into())
}

/// What stands for `object` in the version `desired`.
pub(super) fn placeholder(object: &Value, desired: &str, cause: &str) -> Result<Value, String> {
    let content = entries(object).filter(|(name, _)| !path::is_standard(&[], name));
    let unconverted = Unconverted {
        api_version: object["apiVersion"].as_str().unwrap_or_default().to_owned(),
        cause: cause.to_owned(),
        content: content
            .map(|(name, it)| (name.clone(), it.clone()))
            .collect::<Map<_, _>>(),
    };
    let mut placeholder = json!({"apiVersion": desired, "kind": object["kind"], "metadata": object["metadata"]});
    let name = Unconverted::annotation(group_and_version(object).0);
    set(&mut placeholder, &name, json!(unconverted).to_string().into())?;
    Ok(placeholder)
}

/// The object that a placeholder stands for. Any other is returned as it is, and so is one that has been given a spec.
pub(super) fn original(mut object: Value, is_a_version: impl Fn(&str) -> bool) -> Value {
    let name = Unconverted::annotation(group_and_version(&object).0);
    let Some(text) = object["metadata"]["annotations"][&name].as_str() else {
        return object;
    };
    let unconverted = serde_json::from_str::<Unconverted>(text);
    if unconverted
        .as_ref()
        .is_ok_and(|it| !object["spec"].is_null() || !is_a_version(&it.api_version))
    {
        return object;
    }
    // `migrate` sets it to other text, to ask for another try.
    take(&mut object, &name);
    let Ok(Unconverted {
        api_version, content, ..
    }) = unconverted
    else {
        return object;
    };
    let mut original = Value::Object(content);
    original["apiVersion"] = api_version.into();
    original["kind"] = object["kind"].take();
    original["metadata"] = object["metadata"].take();
    original
}
