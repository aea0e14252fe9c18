//! The stand-in for a storage driver. It makes the volumes, and the controller manager binds them.

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::StandIns;
use crate::{Result, objects};

const DRIVER: &str = "simulated.kubewright.test";

pub async fn start(client: Client, stand_ins: &StandIns) -> Result<()> {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "simulated", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": DRIVER,
        "allowVolumeExpansion": true,
    });
    objects::apply(&client, &class, "").await?;
    let volumes = Api::all(client.clone());
    stand_ins.follow(&client, move |volume| reclaim(volumes.clone(), volume));
    stand_ins.follow(&client.clone(), move |claim| provide(client.clone(), claim));
    Ok(())
}

async fn provide(client: Client, claim: PersistentVolumeClaim) -> kube::Result<()> {
    let name = format!("simulated-{}", claim.uid().unwrap_or_default());
    let shown = json!(claim);
    let spec = &shown["spec"];
    let status = &shown["status"];
    let capacity = json!({"storage": spec["resources"]["requests"]["storage"]});
    let has_another_volume = spec["volumeName"].as_str().is_some_and(|volume| volume != name);
    let class = &spec["volumeAttributesClassName"];
    let is_current = status["capacity"] == capacity && status["currentVolumeAttributesClassName"] == *class;
    if has_another_volume || is_current || claim.metadata.deletion_timestamp.is_some() {
        return Ok(());
    }
    let params = PatchParams::apply(DRIVER).force();
    Api::<PersistentVolume>::all(client.clone())
        .patch(&name, &params, &Patch::Apply(volume(&name, &shown, &capacity)))
        .await?;
    if status["phase"] == "Bound" {
        let grown = Patch::Merge(json!({"status": {"capacity": capacity, "currentVolumeAttributesClassName": class}}));
        Api::<PersistentVolumeClaim>::namespaced(client, &claim.namespace().unwrap_or_default())
            .patch_status(&claim.name_any(), &PatchParams::default(), &grown)
            .await?;
    }
    Ok(())
}

fn volume(name: &str, claim: &Value, capacity: &Value) -> Value {
    let metadata = &claim["metadata"];
    let spec = &claim["spec"];
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": {
            "capacity": capacity,
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"].as_str().unwrap_or_default(),
            "volumeAttributesClassName": spec["volumeAttributesClassName"],
            "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
            "csi": {"driver": DRIVER, "volumeHandle": name},
        },
    })
}

/// Deletes a volume of ours whose claim has gone.
async fn reclaim(volumes: Api<PersistentVolume>, volume: PersistentVolume) -> kube::Result<()> {
    let shown = json!(volume);
    if shown["spec"]["csi"]["driver"] == DRIVER && shown["status"]["phase"] == "Released" {
        volumes.delete(&volume.name_any(), &DeleteParams::default()).await?;
    }
    Ok(())
}
