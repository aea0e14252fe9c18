//! Our merge, beside the API server's.

use k8s_openapi::api::core::v1::PodTemplate;
use kube::Api;
use kube::api::{Patch, PatchParams};
use kubewright::kit::PodTemplateExt;
use kubewright_test::Result;
use serde_json::{Value, json};

use crate::bench::*;

/// The API server puts new items first, and we put them last.
fn sort_lists(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.iter_mut().for_each(sort_lists);
            items.sort_by_key(Value::to_string);
        }
        Value::Object(fields) => fields.values_mut().for_each(sort_lists),
        _ => {}
    }
}

fn template(tag: &str, number: u8) -> Value {
    let container = json!({
        "name": "db",
        "image": tag,
        "args": [tag],
        "env": [{"name": tag, "value": tag}, {"name": "both", "value": tag}],
        "envFrom": [{"secretRef": {"name": tag}}],
        "ports": [{"containerPort": number}],
        "resources": {"limits": {format!("example.com/{tag}"): "1"}},
        "volumeMounts": [{"name": tag, "mountPath": format!("/{tag}")}],
    });
    json!({
        "metadata": {"labels": {tag: tag, "both": tag}},
        "spec": {
            "containers": [container, {"name": tag, "image": tag}],
            "hostAliases": [{"ip": format!("192.0.2.{number}"), "hostnames": [tag]}],
            "imagePullSecrets": [{"name": tag}],
            "initContainers": [{"name": format!("init-{tag}"), "image": tag}],
            "resourceClaims": [{"name": tag, "resourceClaimName": tag}],
            "schedulingGates": [{"name": tag}],
            "tolerations": [{"key": tag, "operator": "Exists"}],
            "topologySpreadConstraints": [{"topologyKey": tag, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
            "volumes": [{"name": tag, "emptyDir": {}}],
        },
    })
}

#[tokio::test]
async fn overrides_give_what_the_api_servers_strategic_merge_does() -> Result<()> {
    let bench = Bench::new().await?;
    let api = Api::<PodTemplate>::namespaced(bench.cluster.client(), bench.name());
    let base: PodTemplate = bench
        .apply(&from(json!({"metadata": {"name": "t"}, "template": template("a", 1)})))
        .await?;
    let removals = json!({"metadata": {"labels": {"a": null}}, "spec": {
        "containers": [{"name": "a", "$patch": "delete"}, {"name": "db", "args": null, "resources": {"$patch": "replace"}}],
        "imagePullSecrets": [{"$patch": "replace"}, {"name": "c"}],
    }});
    let dry_run = PatchParams::default().dry_run();
    for overrides in [template("b", 2), removals] {
        let theirs = api
            .patch("t", &dry_run, &Patch::Strategic(json!({"template": overrides})))
            .await?;
        let ours = base.template.clone().unwrap().with_overrides(&from(overrides)).unwrap();
        // Ours is sent too, so that it gets the same defaults.
        let replace: json_patch::Patch = from(json!([{"op": "replace", "path": "/template", "value": ours}]));
        let ours = api.patch("t", &dry_run, &Patch::<()>::Json(replace)).await?;
        let [mut ours, mut theirs] = [ours, theirs].map(|object| json!(object.template));
        sort_lists(&mut ours);
        sort_lists(&mut theirs);
        assert_eq!(ours, theirs);
    }
    Ok(())
}
