//! What a pod says of itself.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::build::names;

pub(crate) const JOB_NAME: &str = "batch.kubernetes.io/job-name";

/// Kubernetes cuts a `generateName` to this length, and adds `SUFFIX_LENGTH` of `SUFFIX_LETTERS`.
const LONGEST_PREFIX: usize = 58;
const SUFFIX_LENGTH: usize = 5;
const SUFFIX_LETTERS: &str = "bcdfghjklmnpqrstvwxz2456789";

/// Whether the workload of this name made the pod. Labels cannot tell, as a copy of the pod or of the workload has them too.
/// Nor can the owner, which a pod lacks after a restore, and while its StatefulSet is being replaced.
pub(crate) fn is_made_by(pod: &Pod, workload: &str) -> bool {
    let is_numbered = |name: &str| names::split_number(name).is_some_and(|(stem, _)| stem == workload);
    let name = pod.name_any();
    if name == workload || is_numbered(&name) {
        return true;
    }
    let Some(prefix) = pod.metadata.generate_name.as_deref().or(generated_from(&name)) else {
        return false;
    };
    let is_named_after = |maker: &str| {
        let whole = format!("{maker}-");
        prefix == whole || (prefix.len() == LONGEST_PREFIX && whole.starts_with(prefix))
    };
    if let Some(job) = pod.labels().get(JOB_NAME) {
        let index = pod.annotations().get("batch.kubernetes.io/job-completion-index");
        // A long name is cut before the index, so that the index stays.
        let has_its_index = |index: &String| {
            let start = prefix.strip_suffix(&format!("-{index}-"));
            start.is_some_and(|start| job.starts_with(start))
        };
        return (job == workload || is_numbered(job)) && (is_named_after(job) || index.is_some_and(has_its_index));
    }
    let replica_set = pod.labels().get("pod-template-hash");
    is_named_after(workload) || replica_set.is_some_and(|hash| is_named_after(&format!("{workload}-{hash}")))
}

/// The `generateName` that a name was made from. Velero restores a pod without that field.
fn generated_from(name: &str) -> Option<&str> {
    let (prefix, suffix) = name.split_at_checked(name.len().checked_sub(SUFFIX_LENGTH)?)?;
    suffix.chars().all(|it| SUFFIX_LETTERS.contains(it)).then_some(prefix)
}

pub(crate) fn revision(pod: &Pod) -> Option<&str> {
    let label = |name| pod.labels().get(name).map(String::as_str);
    label("controller-revision-hash").or_else(|| label("pod-template-hash"))
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    pod.metadata.deletion_timestamp.is_none() && conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_pods_of_a_copy_are_not_ours() {
        for (metadata, is_ours) in [
            (json!({"name": "db-0", "generateName": "db-"}), true),
            (
                json!({"generateName": "db-5f7-", "labels": {"pod-template-hash": "5f7"}}),
                true,
            ),
            (
                json!({"generateName": "db-29-", "labels": {"batch.kubernetes.io/job-name": "db-29"}}),
                true,
            ),
            (json!({"name": "db"}), true),
            (json!({"name": "db-0-debug"}), false),
            (json!({"name": "db-copy-0", "generateName": "db-copy-"}), false),
            (json!({"name": "db-2-0", "generateName": "db-2-"}), false),
        ] {
            let pod = serde_json::from_value(json!({"metadata": metadata})).unwrap();
            assert_eq!(is_made_by(&pod, "db"), is_ours, "{metadata}");
        }
    }

    #[test]
    fn a_restored_pod_is_known_by_its_name() {
        let long = "w".repeat(52);
        let (hash, index) = ("pod-template-hash", "batch.kubernetes.io/job-completion-index");
        for (workload, name, marks, is_ours) in [
            ("db", "db-0".to_owned(), json!({}), true),
            ("db", "db-x7k2p".to_owned(), json!({}), true),
            ("db", "db-5f7-x7k2p".to_owned(), json!({hash: "5f7"}), true),
            ("db", "db-x7k2p".to_owned(), json!({JOB_NAME: "db"}), true),
            ("db", "db-3-x7k2p".to_owned(), json!({JOB_NAME: "db", index: "3"}), true),
            (
                "db",
                "db-29-3-x7k2p".to_owned(),
                json!({JOB_NAME: "db-29", index: "3"}),
                true,
            ),
            (&long, format!("{long}-5f7c8x7k2p"), json!({hash: "5f7c8d9b64"}), true),
            (
                &long,
                format!("{long}-31-3-x7k2p"),
                json!({JOB_NAME: format!("{long}-31557630"), index: "3"}),
                true,
            ),
            ("db", "db-debug".to_owned(), json!({}), false),
            ("db", "db-copy-5f7-x7k2p".to_owned(), json!({hash: "5f7"}), false),
            ("db", "db-copy-x7k2p".to_owned(), json!({JOB_NAME: "db-copy"}), false),
        ] {
            let metadata = json!({"name": name, "labels": marks, "annotations": marks});
            let pod = serde_json::from_value(json!({"metadata": metadata})).unwrap();
            assert_eq!(is_made_by(&pod, workload), is_ours, "{name}");
        }
    }
}
