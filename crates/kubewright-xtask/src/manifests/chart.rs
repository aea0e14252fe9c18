//! `deploy/chart`.
//!
//! The objects and patches are the kustomize ones, kept as data under `files/`, and one template puts them together.
//! So the two cannot drift, and nothing that an author wrote is ever read as a template.

use anyhow::Result;
use kubewright_install::{Component, Install};
use kubewright_internal::description::Description;
use serde_json::{Map, json};

use super::Files;
use crate::yaml;

/// The template replaces this. It starts with a brace so that it is quoted, as the namespace `123` has to be.
const NAMESPACE: &str = "{release-namespace}";

pub(super) fn add(files: &mut Files, description: &Description, version: &str) -> Result<()> {
    let name = &description.name;
    let install = Install::new(description, NAMESPACE);
    let mut add = |path: &str, text: &str| files.add(format!("deploy/chart/{path}"), text);
    let chart = json!({"apiVersion": "v2", "name": name, "description": format!("Installs {name}."), "version": version, "appVersion": version});
    add("Chart.yaml", &yaml::write(&[chart])?);
    add(
        "templates/operator.yaml",
        include_str!("../../assets/chart/operator.yaml"),
    );

    let mut crds = install.crds();
    for crd in &mut crds {
        crd["metadata"]["annotations"]["helm.sh/resource-policy"] = "keep".into();
    }
    let base = [
        crds,
        install.rbac(),
        install.user_roles(),
        install.workload(),
        install.webhook_configurations(),
    ]
    .concat();
    add("files/base.yaml", &yaml::write(&[json!({"objects": base})])?);

    let object = || json!({"type": "object"});
    let list = || json!({"type": "array", "items": object()});
    let image = json!({"type": "object", "additionalProperties": false, "properties": {
        "repository": {"type": "string", "minLength": 1},
        "tag": {"type": "string", "minLength": 1},
        "pullPolicy": {"enum": ["", "Always", "IfNotPresent", "Never"]},
    }});
    let mut settings = vec![
        (
            "image".to_owned(),
            "The operator's image.",
            json!({"repository": name, "tag": "dev", "pullPolicy": ""}),
            image,
        ),
        (
            "replicas".to_owned(),
            "How many pods run. 0 leaves it at one, or two with highAvailability.",
            json!(0),
            json!({"type": "integer", "minimum": 0}),
        ),
        (
            "env".to_owned(),
            "More variables for the container. Each flag has one, such as OPERATOR_LOG_LEVEL.",
            json!([]),
            list(),
        ),
        (
            "resources".to_owned(),
            "Changes to the container's requests and limits.",
            json!({}),
            object(),
        ),
        ("imagePullSecrets".to_owned(), "As in a pod's spec.", json!([]), list()),
        ("nodeSelector".to_owned(), "As in a pod's spec.", json!({}), object()),
        ("tolerations".to_owned(), "As in a pod's spec.", json!([]), list()),
    ];
    for Component {
        name,
        about,
        objects,
        patches,
    } in install.components()
    {
        let switch = camel_case(name);
        add(
            &format!("files/{switch}.yaml"),
            &yaml::write(&[json!({"switch": switch, "objects": objects, "patches": patches})])?,
        );
        settings.push((switch, about, json!(false), json!({"type": "boolean"})));
    }
    let sharding = json!({"switch": "shards", "label": install.shard_label(), "objects": [], "patches": install.sharding().patches});
    add("files/shards.yaml", &yaml::write(&[sharding])?);
    let shard = json!({"type": "string", "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"});
    let about = "Names of shards. Each gets a Deployment, for the objects labelled <domain>/shard=<name>.";
    settings.push((
        "shards".to_owned(),
        about,
        json!([]),
        json!({"type": "array", "uniqueItems": true, "items": shard}),
    ));
    // Helm gives a subchart its parent's `global`.
    let mut values = String::new();
    let mut properties = Map::from_iter([("global".to_owned(), object())]);
    for (name, about, default, mut schema) in settings {
        values += &format!("\n# {about}\n{}", yaml::write(&[json!({&name: default})])?);
        schema["description"] = about.into();
        properties.insert(name, schema);
    }
    add("values.yaml", &values);
    let mut schema = json!({"type": "object", "additionalProperties": false, "properties": properties});
    schema.sort_all_objects();
    add("values.schema.json", &format!("{schema:#}\n"));
    Ok(())
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('-');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |joined, word| joined + &word[..1].to_uppercase() + &word[1..])
}
