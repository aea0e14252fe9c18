//! The stand-in for the controllers of workloads, where there is no controller manager. It makes no pod.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::StandIns;
use kubewright_internal::rollouts;

pub fn start(client: &Client, stand_ins: &StandIns) {
    roll_out::<DaemonSet>(client, stand_ins);
    roll_out::<Deployment>(client, stand_ins);
    roll_out::<Job>(client, stand_ins);
    roll_out::<StatefulSet>(client, stand_ins);
}

fn roll_out<K>(client: &Client, stand_ins: &StandIns)
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned + Serialize,
    K: Send + Sync + 'static,
{
    let writer = client.clone();
    stand_ins.follow(client, move |workload: K| {
        let api = Api::<K>::namespaced(writer.clone(), &workload.namespace().unwrap_or_default());
        async move {
            let kind = K::kind(&());
            let object = json!(workload);
            if !rollouts::is_finished(&kind, &object) {
                let patch = Patch::Merge(json!({"status": rollouts::finish(&kind, &object)}));
                api.patch_status(&workload.name_any(), &PatchParams::default(), &patch)
                    .await?;
            }
            Ok(())
        }
    });
}
