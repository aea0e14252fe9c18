//! Words that an author has given as text, and may have misspelled.

use kubewright_internal::description::{NON_RESOURCE_GROUP, Rule};

use super::kind::is_built_in_group;

const VERBS: [&str; 18] = [
    "*",
    "approve",
    "attest",
    "bind",
    "create",
    "delete",
    "deletecollection",
    "escalate",
    "get",
    "impersonate",
    "list",
    "patch",
    "proxy",
    "request-serviceaccounts-token-audience",
    "sign",
    "update",
    "use",
    "watch",
];
const SUBRESOURCES: [&str; 22] = [
    "*",
    "approval",
    "attach",
    "binding",
    "configz",
    "ephemeralcontainers",
    "eviction",
    "exec",
    "finalize",
    "finalizers",
    "healthz",
    "log",
    "metrics",
    "pods",
    "portforward",
    "proxy",
    "resize",
    "scale",
    "spec",
    "stats",
    "status",
    "token",
];

/// The known word that `word` is at most one slip from, leaving case and underscores aside.
fn near<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let plain = |text: &str| text.replace('_', "").to_lowercase();
    let is_near = |other: &&str| other.len() > 1 && strsim::osa_distance(&plain(word), &plain(other)) <= 1;
    let likeness = |other: &&str| (strsim::jaro(word, other) * 1000.0) as u32;
    known.iter().copied().filter(is_near).max_by_key(likeness)
}

/// What to write in place of `word`.
pub(crate) fn correction(word: &str, known: &[&str]) -> String {
    match near(word, known) {
        Some(meant) => format!("write `{meant}` for `{word}`"),
        None => format!("`{word}` is not one of {}", known.join(", ")),
    }
}

/// RBAC takes any word, so a slip would show only as a refusal in a cluster. Other projects make up verbs and subresources,
/// so with their kinds only what is close to a known word is taken for one.
pub(crate) fn mistakes_in(rule: &Rule) -> Vec<String> {
    if rule.group == NON_RESOURCE_GROUP {
        return Vec::new();
    }
    let is_wrong = |word: &str, known: &[&str]| {
        !known.contains(&word) && (is_built_in_group(&rule.group) || near(word, known).is_some())
    };
    // Such as `impersonate:serviceaccount`.
    let verbs = rule.verbs.iter().filter(|verb| !verb.contains(':'));
    let verbs = verbs.map(|verb| (verb.as_str(), &VERBS[..]));
    // The subresource of `userextras` is a key of the caller's.
    let subresource = rule
        .resource
        .split_once('/')
        .filter(|(resource, _)| *resource != "userextras");
    let words = verbs.chain(subresource.map(|(_, subresource)| (subresource, &SUBRESOURCES[..])));
    let wrong = words.filter(|(word, known)| is_wrong(word, known));
    wrong
        .map(|(word, known)| format!("in the rights on {}, {}", rule.resource, correction(word, known)))
        .collect()
}

#[cfg(test)]
mod tests {
    use kubewright_api::Grant;

    use super::*;

    #[test]
    fn kubernetes_own_kinds_have_only_its_words_and_others_have_any_but_a_slip() {
        let check = |group, resource, verb| mistakes_in(&Grant::new(group, resource, [verb]).into()).join("\n");
        assert!(check("", "pods", "lsit").contains("write `list` for `lsit`"));
        assert!(check("", "pods/evicton", "create").contains("write `eviction`"));
        assert!(check("apps", "deployments", "read").contains("`read` is not one of"));
        assert_eq!(check(NON_RESOURCE_GROUP, "/logs", "post"), "");
        assert!(check("a.example.com", "machines", "Get").contains("write `get`"));
        assert!(check("a.example.com", "machines/staus", "get").contains("write `status`"));
        assert_eq!(check("a.example.com", "machines/console", "reboot"), "");
        assert_eq!(check("", "pods/exec", "create"), "");
        assert_eq!(check("*", "*", "*"), "");
    }
}
