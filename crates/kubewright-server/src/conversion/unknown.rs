//! Finds what a Rust type did not read of an object, such as the fields of a later release.

use kubewright_internal::shape::{EACH, Shape};
use serde_json::Value;

use super::path::{self, Path, Step};

/// The outermost fields of `raw` that the type lacks. `read` is what it made of `raw`. It fails if the type took an
/// unknown variant for another, as `#[serde(other)]` does, since the conversion would then be of something else.
pub(super) fn find(raw: &Value, read: &Value, shape: &Shape) -> Result<Vec<Path>, String> {
    let mut found = Vec::new();
    search(raw, read, shape, &mut Vec::new(), &mut found)?;
    Ok(found)
}

fn search(raw: &Value, read: &Value, shape: &Shape, here: &mut Path, found: &mut Vec<Path>) -> Result<(), String> {
    match raw {
        Value::Object(fields) => {
            for (name, value) in fields {
                if path::is_standard(here, name) || value.is_null() {
                    continue;
                }
                here.push(Step::to(name, shape));
                if shape.is_a_map() || shape.properties.contains_key(name) {
                    search(value, &read[name], shape.field(name).unwrap_or(Shape::ANY), here, found)?;
                } else if read.get(name).is_none() && (read.is_object() || shape.field(name).is_none()) {
                    found.push(here.clone());
                }
                here.pop();
            }
        }
        Value::Array(items) if shape.at(&[EACH]).is_some() => {
            for (place, item) in items.iter().enumerate() {
                here.push(Step::Item(place));
                search(item, &read[place], shape.each(), here, found)?;
                here.pop();
            }
        }
        Value::String(_) if raw != read && shape.lacks_variant(raw) => {
            return Err(format!("{}: unknown variant {raw}", path::pattern(here).join(".")));
        }
        _ => {}
    }
    Ok(())
}
