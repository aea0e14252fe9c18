use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kubewright_runtime::{Fields, FieldsOptions, Pass, Reconciler, Result, Setup};
use serde_json::json;

use super::pods::{Member, of_the_app};

/// Labels the pods that [`Pods`](crate::Pods) lists, as to point a Service at the leader. It brings the right to patch pods.
///
/// ```
/// # use kubewright_kit::*;
/// # use kubewright_runtime::{Pass, Result};
/// async fn announce<T>(labels: &PodLabels, pass: &Pass<T>, leader: &Member) -> Result<()> {
///     labels.label(pass, leader, &[("role", "leader")]).await
/// }
/// ```
pub struct PodLabels {
    labels: Fields<Pod>,
}

impl PodLabels {
    /// `app` is what [`Pods::new`](crate::Pods::new) is given.
    pub fn new<R: Reconciler>(setup: &mut Setup<R>, app: &str) -> Self {
        Self {
            labels: setup.fields_with(of_the_app(app), FieldsOptions::default().force().retain(true)),
        }
    }

    /// Sets labels, even if somebody has changed them. Give all of a pod's in one call, as it removes those of earlier calls.
    pub async fn label<T>(&self, pass: &Pass<T>, member: &Member, labels: &[(&str, &str)]) -> Result<()> {
        let labels: BTreeMap<_, _> = labels.iter().copied().collect();
        Ok(self
            .labels
            .apply(pass, &member.0, json!({"metadata": {"labels": labels}}))
            .await?)
    }
}
