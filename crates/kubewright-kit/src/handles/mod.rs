//! The kit's handles. Each is made of the runtime's, so its permissions and watches are derived as theirs are.

mod config_maps;
mod evictions;
mod exec;
mod generated_secrets;
mod jobs;
mod pod_labels;
mod pods;
mod secrets;
mod stateful_sets;

pub use config_maps::ConfigMaps;
pub use evictions::Evictions;
pub use exec::PodExec;
pub use generated_secrets::{GeneratedSecrets, Password};
pub use jobs::Jobs;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kubewright_runtime::{Error, Pass, Result};
pub use pod_labels::PodLabels;
pub use pods::{Member, Pods};
pub use secrets::Secrets;
pub use stateful_sets::StatefulSets;

/// The namespace that a handle works in: the one that an object names, or else the Target's.
fn namespace_or_home<'a, T>(pass: &'a Pass<T>, named: Option<&'a str>) -> Result<&'a str> {
    let problem = "the Target has no namespace, so say where its objects go with `Component::in_namespace`";
    named
        .or(pass.key().namespace())
        .ok_or_else(|| Error::terminal(problem).reason("Misconfigured"))
}

/// A workload restarts its pods when an annotation of their template changes.
fn annotated(mut pod: PodTemplateSpec, annotation: &str, checksum: &[u8]) -> PodTemplateSpec {
    let annotations = pod.metadata.get_or_insert_default().annotations.get_or_insert_default();
    annotations.insert(annotation.to_owned(), hex::encode(checksum));
    pod
}

fn has_code(error: &kube::Error, codes: &[u16]) -> bool {
    matches!(error, kube::Error::Api(status) if codes.contains(&status.code))
}
