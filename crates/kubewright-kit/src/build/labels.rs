//! The standard labels, and which of a Target's own its children may have.

pub(crate) const APP: &str = "app.kubernetes.io/name";
pub(crate) const INSTANCE: &str = "app.kubernetes.io/instance";
pub(super) const PART: &str = "app.kubernetes.io/component";

/// Kubernetes and these tools act on what has their labels. Most would delete a child, as it is not in their source.
const RESERVED_DOMAINS: [&str; 9] = [
    "argoproj.io",
    "fluxcd.io",
    "helm.sh",
    "k14s.io",
    "k8s.io",
    "kubernetes.io",
    "rio.cattle.io",
    "tanka.dev",
    "velero.io",
];

pub(super) fn may_be_inherited(label: &str) -> bool {
    let Some((domain, name)) = label.split_once('/') else {
        return true;
    };
    let is_under = |reserved: &&str| domain == *reserved || domain.ends_with(&format!(".{reserved}"));
    // With these two, another operator would take our child for one of its own objects.
    let marks_an_owner = name == "managed-by" || name == "shard";
    label == "app.kubernetes.io/part-of" || !(marks_an_owner || RESERVED_DOMAINS.iter().any(is_under))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_of_people_are_inherited_and_those_of_tools_are_not() {
        for label in [
            "team",
            "example.com/cost-center",
            "app.kubernetes.io/part-of",
            "notk8s.io/a",
        ] {
            assert!(may_be_inherited(label), "{label}");
        }
        for label in [
            INSTANCE,
            "app.kubernetes.io/managed-by",
            "applyset.kubernetes.io/part-of",
            "argocd.argoproj.io/instance",
            "example.com/managed-by",
            "helm.sh/chart",
            "kustomize.toolkit.fluxcd.io/name",
            "velero.io/restore-name",
        ] {
            assert!(!may_be_inherited(label), "{label}");
        }
    }
}
