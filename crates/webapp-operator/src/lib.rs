//! The reference operator. It is a library too, so that tests can run it.

use kubewright::Operator;
use webapp_api::{v1, v1alpha1};
use webapp_controller::{NameLabel, PinnedImage, WebApps};

/// Everything that the operator does. The manifests are derived from this.
pub fn operator() -> Operator {
    Operator::new("webapp-operator", "demo.example.com")
        .crd::<v1::WebApp>()
        .conversion::<v1alpha1::WebApp, v1::WebApp>()
        .controller("webapp", WebApps::new)
        .mutator(NameLabel)
        .validator(PinnedImage)
}
