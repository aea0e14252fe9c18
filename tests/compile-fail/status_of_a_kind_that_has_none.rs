//~ has no status of a known type
//~ status_as
use kubewright::prelude::*;

fn read(child: &kubewright::Child<kubewright::k8s_openapi::api::core::v1::ConfigMap>) {
    let _ = child.status(); // HERE
}
