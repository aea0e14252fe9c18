//~ doesn't satisfy `ConfigMap: HasStatus`
fn read(child: &kubewright::Child<kubewright::k8s_openapi::api::core::v1::ConfigMap>) {
    let _ = child.status(); // HERE
}
