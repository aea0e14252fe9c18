//! Which changes restart pods. The runtime paces those, and `plan` marks them.

/// The reason of a Target that is not ready because the kit is replacing its pods.
pub const UPDATING: &str = "Updating";

/// Whether objects of this kind keep pods running. Another project's kind may, and a Job's pods end by themselves.
pub fn may_run_pods(group: &str, kind: &str) -> bool {
    match group {
        "" => kind == "Pod",
        "apps" => ["DaemonSet", "Deployment", "StatefulSet"].contains(&kind),
        _ => group.contains('.') && !group.ends_with(".k8s.io"),
    }
}

/// Whether a change to the field at `path` restarts containers. With the strategy `OnDelete` that waits for someone to
/// delete the pods, which is usually the operator in a later pass.
pub fn restarts_pods(group: &str, kind: &str, path: &str) -> bool {
    let Some(field) = path.strip_prefix("spec.").filter(|_| may_run_pods(group, kind)) else {
        return false;
    };
    match group {
        // Any other change to a pod, or to a workload's selector, takes a new one.
        "" => true,
        "apps" => field.starts_with("template") || field.starts_with("selector"),
        _ => field.split(['.', '[']).any(|name| OF_PODS.contains(&name)),
    }
}

/// What other projects call the fields that go into their pods.
const OF_PODS: [&str; 10] = [
    "containers",
    "env",
    "image",
    "imageName",
    "initContainers",
    "podSpec",
    "podTemplate",
    "resources",
    "version",
    "volumes",
];
