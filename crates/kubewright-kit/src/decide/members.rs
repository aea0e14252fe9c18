//! What a pod says of itself.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use crate::build::names;

/// Whether the workload of this name made the pod. Labels cannot tell, as a copy of the pod or of the workload has them too.
/// Nor can the owner, which a pod lacks while its StatefulSet is being replaced.
pub(crate) fn is_made_by(pod: &Pod, workload: &str) -> bool {
    let Some(maker) = pod
        .metadata
        .generate_name
        .as_deref()
        .and_then(|name| name.strip_suffix('-'))
    else {
        return pod.name_any() == workload;
    };
    let is_its_replica_set = |hash: &String| maker == format!("{workload}-{hash}");
    let is_its_run = |job: &String| names::split_number(job).is_some_and(|(stem, _)| stem == workload);
    maker == workload
        || pod.labels().get("pod-template-hash").is_some_and(is_its_replica_set)
        || pod.labels().get("batch.kubernetes.io/job-name").is_some_and(is_its_run)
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
}
