//~ is not a Kubernetes kind
//~ (not its `Spec`)
use kubewright::k8s_openapi::api::apps::v1::DeploymentSpec;

fn declare<R: kubewright::Reconciler>(setup: &mut kubewright::Setup<R>) {
    let _ = setup.owns::<DeploymentSpec>();
}
