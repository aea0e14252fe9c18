//! k8s-openapi's types inside a spec.

use k8s_openapi::api::apps::v1::{DeploymentStrategy, StatefulSetSpec};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerSpec;
use k8s_openapi::api::batch::v1::JobTemplateSpec;
use k8s_openapi::api::core::v1::{
    Container, ContainerPort, LocalObjectReference, PersistentVolumeClaim, PodTemplateSpec, Secret, Service,
};
use k8s_openapi::api::networking::v1::{IngressSpec, NetworkPolicySpec};
use k8s_openapi::api::policy::v1::PodDisruptionBudgetSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::CustomResource;
use kubewright_test::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{installed, stored};

kind!(PartsSpec "Parts" {
    claims: Option<Vec<PersistentVolumeClaim>>, service: Option<Service>, secret: Option<Secret>, meta: Option<ObjectMeta>,
    strategy: Option<DeploymentStrategy>, autoscaler: Option<HorizontalPodAutoscalerSpec>, at: Option<MicroTime>,
    ingress: Option<IngressSpec>, policy: Option<NetworkPolicySpec>, budget: Option<PodDisruptionBudgetSpec>,
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["containerPort", "protocol"]))]
    ports: Option<Vec<ContainerPort>>,
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pull: Option<Vec<LocalObjectReference>>,
});
kind!(JobsSpec "Jobs" { job: JobTemplateSpec });
kind!(OverridesSpec "Overrides" { template: PodTemplateSpec });
kind!(SetsSpec "Sets" {
    set: StatefulSetSpec,
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))] sidecars: Vec<Container>,
});

#[tokio::test]
async fn whole_kinds_and_templates_are_stored_and_read() -> Result<()> {
    installed::<Parts>().await?.assert_storable::<Parts>().await?;
    installed::<Jobs>().await?.assert_storable::<Jobs>().await
}

#[test]
fn an_authors_list_type_replaces_the_built_in_one() -> Result<()> {
    let findings = kubewright_crd::lint(&json!(kubewright::crd::<Sets>()?));
    assert!(
        findings.iter().all(|it| it.severity != kubewright_crd::Severity::Error),
        "{findings:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_claim_keeps_its_metadata_and_a_port_gets_its_key() -> Result<()> {
    let sandbox = installed::<Parts>().await?;
    let metadata = json!({"name": "data", "labels": {"a": "b"}});
    let spec = json!({"claims": [{"metadata": metadata}, {}], "ports": [{"containerPort": 80}], "secret": {"data": {"a": ""}}});
    let written = stored::<Parts>(&sandbox, &spec).await?;
    assert_eq!(written["claims"][0]["metadata"], metadata);
    assert_eq!(written["ports"][0]["protocol"], "TCP");
    assert!(
        stored::<Parts>(&sandbox, &json!({"claims": [{"kind": "Pod"}]}))
            .await
            .is_err()
    );
    Ok(())
}

#[tokio::test]
async fn a_template_as_go_writes_it_or_with_no_containers_is_applied() -> Result<()> {
    let sandbox = installed::<Overrides>().await?;
    for template in [
        json!({"spec": {"nodeSelector": {"disk": "fast"}}}),
        json!({"metadata": {"creationTimestamp": null}, "spec": {"containers": null, "nodeSelector": {"disk": "fast"}}}),
    ] {
        let written = stored::<Overrides>(&sandbox, &json!({"template": template})).await?;
        assert_eq!(written["template"]["spec"]["nodeSelector"]["disk"], "fast");
    }
    Ok(())
}
