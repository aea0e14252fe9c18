//! The report of the generated permissions that no test used.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use kubewright_internal::description::{Description, Rule};

pub(crate) fn report(description: &Description, directory: &Path) -> String {
    let files = std::fs::read_dir(directory.join(&description.name))
        .into_iter()
        .flatten()
        .flatten();
    let used: String = files
        .filter_map(|file| std::fs::read_to_string(file.path()).ok())
        .collect();
    // These are for a finalizer that another release has left, which no test of this one meets.
    let released = description
        .controllers
        .iter()
        .filter_map(|it| it.released_resource.as_deref());
    let used = released.fold(used, |used, resource| {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        format!("{used}get {group} {plural}\npatch {group} {plural}\n")
    });
    let unused = unused(description.rules.iter().chain(&description.certificate_rules), &used);
    if unused.is_empty() {
        return "The tests used every permission that the operator has.\n".to_owned();
    }
    let lines = unused
        .iter()
        .map(|(resource, verbs)| format!("  {resource}: {}\n", Vec::from_iter(verbs.iter().copied()).join(", ")));
    format!(
        "No test used these permissions. Test what needs each, or remove its handle:\n{}",
        String::from_iter(lines)
    )
}

/// `used` has lines of a verb, a group and a resource.
fn unused<'a>(rules: impl Iterator<Item = &'a Rule>, used: &str) -> BTreeMap<String, BTreeSet<&'a str>> {
    let used: Vec<Vec<&str>> = used.lines().map(|line| line.split(' ').collect()).collect();
    let mut unused: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for Rule {
        group, resource, verbs, ..
    } in rules
    {
        let was_used = |verb: &&String| {
            // No request shows these. The API server checks them when a child, a binding or a role is written.
            let wrote = |suffix: &str| {
                let mut writes = used.iter().filter(|it| matches!(it[0], "create" | "patch" | "update"));
                writes.any(|it| it.last().is_some_and(|resource| resource.ends_with(suffix)))
            };
            let implied = match verb.as_str() {
                "bind" => wrote("rolebindings"),
                "escalate" => wrote("roles"),
                _ => {
                    resource.ends_with("/finalizers")
                        && used.iter().any(|it| it[0] == "create" && it.last() != Some(&"events"))
                }
            };
            implied
                || used.iter().any(|it| {
                    [verb, group, resource]
                        .iter()
                        .zip(it)
                        .all(|(granted, used)| granted == used || *granted == "*")
                })
        };
        for verb in verbs.iter().filter(|verb| !was_used(verb)) {
            let name = if group.is_empty() {
                resource.clone()
            } else {
                format!("{resource} in {group}")
            };
            unused.entry(name).or_default().insert(verb);
        }
    }
    unused
}

#[cfg(test)]
mod tests {
    use kubewright_api::Grant;

    #[test]
    fn only_what_no_request_needed_is_listed() {
        let rules = [("", "pods"), ("a.b", "pods"), ("a.b", "pods/status")]
            .map(|(group, it)| Grant::new(group, it, ["get", "patch"]).into());
        let unused = super::unused(rules.iter(), "get  pods\npatch  pods\npatch a.b pods/status\n");
        assert_eq!(
            format!("{unused:?}"),
            r#"{"pods in a.b": {"get", "patch"}, "pods/status in a.b": {"get"}}"#
        );
    }

    #[test]
    fn writing_a_binding_uses_the_right_to_bind() {
        let rules = [Grant::new("rbac", "clusterroles", ["bind", "escalate"]).into()];
        let unused = super::unused(rules.iter(), "patch rbac rolebindings\n");
        assert_eq!(format!("{unused:?}"), r#"{"clusterroles in rbac": {"escalate"}}"#);
    }
}
