use std::fmt::Display;

use kubewright::Version;
use kubewright_internal::json::drop_nulls;
use serde_json::{Value, json};

use crate::Result;

const CASES: u64 = 300;

/// Asserts that converting between two versions of a kind loses nothing, in either direction.
///
/// The values come from each version's schema, with fixed seeds. One that the Rust type cannot read, or that a
/// `TryFrom` refuses, is skipped. A field that one version lacks must be carried some other way, usually in an
/// annotation.
///
/// # Panics
///
/// If a value comes back changed, naming the field, or if nearly every value was skipped.
#[track_caller]
pub fn assert_round_trip<A, B>()
where
    A: Version + TryFrom<B, Error: Display>,
    B: Version + TryFrom<A, Error: Display>,
{
    if let Err(problem) = there_and_back::<A, B>().and_then(|()| there_and_back::<B, A>()) {
        panic!("{problem}");
    }
}

fn there_and_back<A, B>() -> Result<(), String>
where
    A: Version + TryFrom<B, Error: Display>,
    B: Version + TryFrom<A, Error: Display>,
{
    let route = format!("{} {} -> {} -> {1}", A::kind(&()), A::version(&()), B::version(&()));
    let schema = kubewright_api::internal::outline::<A>();
    let encode = |object: &A| {
        let mut value = json!(object);
        drop_nulls(&mut value);
        value
    };
    let mut skipped = Vec::new();
    for seed in 0..CASES {
        let mut value = kubewright_schema::random::value(&schema, &mut fastrand::Rng::with_seed(seed));
        value["metadata"] = json!({"name": "example", "labels": {"a": "b"}, "annotations": {"c": "d"}});
        let converted = serde_json::from_value::<A>(value)
            .map_err(|error| error.to_string())
            .and_then(|original| {
                Ok((
                    encode(&original),
                    B::try_from(original).map_err(|error| error.to_string())?,
                ))
            });
        let Ok((before, other)) = converted.map_err(|why| skipped.push(why)) else {
            continue;
        };
        // The API server stores and sends JSON, so a field that serde skips is lost too.
        let other: B = serde_json::from_value(json!(other)).map_err(|error| format!("{route}: {error}\n{before:#}"))?;
        let after =
            encode(&A::try_from(other).map_err(|error| format!("{route} cannot come back: {error}\n{before:#}"))?);
        if let Some(change) = json_patch::diff(&before, &after).first() {
            let at = |object: &Value| {
                object
                    .pointer(change.path().as_str())
                    .map_or("nothing".to_owned(), Value::to_string)
            };
            return Err(format!(
                "{route} changes {} from {} to {}, in\n{before:#}",
                change.path(),
                at(&before),
                at(&after)
            ));
        }
    }
    match skipped.last() {
        Some(why) if skipped.len() as u64 > CASES - 10 => {
            Err(format!("{route}: nearly every value was skipped: {why}"))
        }
        _ => Ok(()),
    }
}
