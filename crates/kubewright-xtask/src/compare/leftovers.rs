//! Which samples a rehearsal deletes at its end, so that their outside resources go. Pure.

use kubewright_internal::description::Description;
use kubewright_internal::json::{entries, items};
use kubewright_internal::outside::{NOTE_PREFIX, USES, adopt_annotation, policy_annotation};
use serde_json::Value;

/// The sorts of outside resource that a sample has notes of.
fn sorts<'a>(sample: &'a Value, domain: &str) -> impl Iterator<Item = &'a str> {
    let prefix = format!("{domain}/note.{NOTE_PREFIX}");
    let names = entries(&sample["metadata"]["annotations"]).map(|(name, _)| name);
    names.filter_map(move |name| Some(name.strip_prefix(&prefix)?.split_once('.')?.0))
}

pub(super) fn has_resources(sample: &Value, domain: &str) -> bool {
    sorts(sample, domain).next().is_some()
}

/// Those to delete, and those whose resources are left.
pub(super) fn divide(mut samples: Vec<Value>, description: &Description) -> (Vec<Value>, Vec<Value>) {
    samples.retain(|sample| has_resources(sample, &description.domain));
    let is_safe = |sample: &Value| has_only_what_it_made(sample, &description.name, &description.domain);
    samples.into_iter().partition(is_safe)
}

/// What a sample has adopted was there before. So may be what a cleanup of the author's would delete.
fn has_only_what_it_made(sample: &Value, operator: &str, domain: &str) -> bool {
    let annotations = &sample["metadata"]["annotations"];
    let prefix = format!("{domain}/{operator}-");
    let is_kubewrights = |finalizer: &Value| {
        let name = finalizer.as_str().and_then(|it| it.strip_prefix(&prefix));
        name.is_some_and(|name| {
            name.contains(USES) || name.ends_with("-children") || sorts(sample, domain).any(|it| it == name)
        })
    };
    let policy = &annotations[policy_annotation(domain)];
    annotations[adopt_annotation(domain)].is_null()
        && (policy.is_null() || policy == "manage")
        && items(&sample["metadata"]["finalizers"]).all(is_kubewrights)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nothing_is_deleted_that_may_have_been_there_before() {
        for (annotation, finalizer, expected) in [
            ("a.b/poll", "a.b/op-reader-uses-stream", true),
            ("a.b/adopt", "a.b/op-stream", false),
            ("a.b/outside-policy", "a.b/op-stream", false),
            ("a.b/poll", "a.b/op-drop-database", false),
        ] {
            let annotations = json!({"a.b/note.outside.stream.0d6e": "{}", annotation: "retain"});
            let sample = json!({"metadata": {"annotations": annotations, "finalizers": ["a.b/op-stream", finalizer]}});
            assert_eq!(has_only_what_it_made(&sample, "op", "a.b"), expected, "{sample}");
        }
    }
}
