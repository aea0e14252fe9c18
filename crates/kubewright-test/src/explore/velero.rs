//! In which order and form Velero restores objects, by default. It follows `pkg/restore` of Velero's source. Pure.

use kube::core::ApiResource;
use serde_json::{Value, json};

use super::drift::exported;

/// These come first. Velero's list also has kinds for snapshots, and a few of other projects.
const FIRST: [&str; 18] = [
    "customresourcedefinitions.apiextensions.k8s.io",
    "namespaces",
    "storageclasses.storage.k8s.io",
    "persistentvolumes",
    "persistentvolumeclaims",
    "clusterroles.rbac.authorization.k8s.io",
    "roles.rbac.authorization.k8s.io",
    "serviceaccounts",
    "clusterrolebindings.rbac.authorization.k8s.io",
    "rolebindings.rbac.authorization.k8s.io",
    "secrets",
    "configmaps",
    "limitranges",
    "priorityclasses.scheduling.k8s.io",
    "pods",
    "replicasets.apps",
    "endpoints",
    "services",
];

/// Kinds are restored in the order of this. Those that are not listed go by the alphabet, so a Target may come before its
/// Jobs and workloads, or after them.
pub(super) fn rank(kind: &ApiResource) -> (usize, String) {
    let resource = match kind.group.as_str() {
        "" => kind.plural.clone(),
        group => format!("{}.{group}", kind.plural),
    };
    let listed = FIRST.iter().position(|first| *first == resource);
    (listed.unwrap_or(FIRST.len()), resource)
}

/// What it creates for an object of the backup. It leaves out the Jobs and pods that have completed.
pub(super) fn restored(kind: &str, object: &Value) -> Option<Value> {
    let status = &object["status"];
    let for_the_kind = match kind {
        _ if object["metadata"]["labels"]["velero.io/exclude-from-backup"] == "true" => return None,
        "Job" if status["completionTime"].is_string() => return None,
        "Pod" if status["phase"] == "Succeeded" || status["phase"] == "Failed" => return None,
        "Pod" => json!({"spec": {"nodeName": null, "priority": null}}),
        "PersistentVolumeClaim" => json!({"metadata": {"annotations": {
            "pv.kubernetes.io/bound-by-controller": null,
            "volume.beta.kubernetes.io/storage-provisioner": null,
            "volume.kubernetes.io/selected-node": null,
            "volume.kubernetes.io/storage-provisioner": null,
        }}}),
        _ => json!({}),
    };
    let labels = json!({"velero.io/backup-name": "backup", "velero.io/restore-name": "restore"});
    let for_every_kind = json!({"metadata": {"generateName": null, "labels": labels}});
    let mut restored = exported(kind, object);
    json_patch::merge(&mut restored, &for_the_kind);
    json_patch::merge(&mut restored, &for_every_kind);
    Some(restored)
}

#[cfg(test)]
mod tests {
    use kube::core::GroupVersionKind;

    use super::*;

    #[test]
    fn data_comes_first_and_a_target_among_the_workloads() {
        let in_order = [
            ("", "PersistentVolumeClaim"),
            ("", "Secret"),
            ("", "Pod"),
            ("", "Service"),
            ("example.com", "Cache"),
            ("apps", "Deployment"),
            ("batch", "Job"),
            ("example.com", "Shop"),
            ("apps", "StatefulSet"),
        ];
        let ranks =
            in_order.map(|(group, kind)| rank(&ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))));
        assert!(ranks.is_sorted(), "{ranks:?}");
    }

    #[test]
    fn a_pod_loses_what_tied_it_to_its_cluster_and_a_completed_job_is_left_out() {
        let metadata =
            json!({"name": "a", "generateName": "a-", "uid": "u", "ownerReferences": [], "finalizers": ["f"]});
        let pod = json!({"metadata": metadata, "spec": {"nodeName": "n"}, "status": {"phase": "Running"}});
        let labels = json!({"velero.io/backup-name": "backup", "velero.io/restore-name": "restore"});
        let expected = json!({"metadata": {"name": "a", "finalizers": ["f"], "labels": labels}, "spec": {}});
        assert_eq!(restored("Pod", &pod), Some(expected));
        assert_eq!(restored("Job", &json!({"status": {"completionTime": "now"}})), None);
    }
}
