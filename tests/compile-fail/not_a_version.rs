//~ is not a version of a custom resource
//~ name the type that `#[resource]` generates
use kubewright::k8s_openapi::api::core::v1::Pod;

fn register(operator: kubewright::Operator) -> kubewright::Operator {
    operator.crd::<Pod>()
}
