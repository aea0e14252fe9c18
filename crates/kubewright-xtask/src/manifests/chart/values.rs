//! The chart's values. One list gives `values.yaml`, its schema and the README.

use anyhow::{Result, ensure};
use heck::ToLowerCamelCase;
use kubewright_install::Install;
use kubewright_internal::json::entries;
use serde_json::{Map, Value, json};

use crate::package::FILE;
use crate::yaml;

pub(super) struct Setting {
    name: String,
    about: &'static str,
    default: Value,
    schema: Value,
}

/// A value whose default shows its type.
fn plain(name: &str, default: Value, about: &'static str) -> Setting {
    Setting {
        name: name.to_owned(),
        about,
        schema: type_of(&default),
        default,
    }
}

/// A value with just the fields that its default has.
fn closed(name: &str, default: Value, about: &'static str) -> Setting {
    let fields: Value = entries(&default)
        .map(|(name, value)| (name.clone(), type_of(value)))
        .collect();
    Setting {
        schema: json!({"type": "object", "additionalProperties": false, "properties": fields}),
        ..plain(name, default, about)
    }
}

fn type_of(default: &Value) -> Value {
    match default {
        Value::Null => json!({}),
        Value::Bool(_) => json!({"type": "boolean"}),
        Value::Number(_) => json!({"type": "integer", "minimum": 0}),
        Value::String(_) => json!({"type": "string"}),
        Value::Array(_) => json!({"type": "array"}),
        Value::Object(_) => json!({"type": "object"}),
    }
}

fn standard(install: Install<'_>) -> Vec<Setting> {
    let deployment = install.workload().swap_remove(0);
    let pod = &deployment["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    let as_in_a_pod = "As in a pod's spec.";
    let image = json!({"repository": install.description.name, "tag": "", "digest": "", "pullPolicy": ""});
    let mut image = closed(
        "image",
        image,
        "The operator's image. Without a tag it has the chart's appVersion.",
    );
    image.schema["properties"]["repository"]["minLength"] = 1.into();
    image.schema["properties"]["digest"]["pattern"] = "^$|^sha(256|512):[0-9a-f]+$".into();
    image.schema["properties"]["pullPolicy"] = json!({"enum": ["", "Always", "IfNotPresent", "Never"]});
    let mut shards = plain(
        "shards",
        json!([]),
        "Names of shards. Each gets a Deployment, for the objects labelled <domain>/shard=<name>.",
    );
    shards.schema["uniqueItems"] = true.into();
    shards.schema["items"] = json!({"type": "string", "pattern": "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"});
    let account = json!({"create": true, "name": "", "annotations": {}, "labels": {}});
    let mut restarts = closed(
        "restarts",
        json!({"budget": "3", "timeout": "15m", "windows": [], "canaries": "", "approval": false}),
        "The pace of the restarts that a new build causes. The budget is a number, a share such as 10%, or \"off\".",
    );
    // YAML reads a bare `off` as false.
    restarts.schema["properties"]["budget"] = json!({"anyOf": [
        {"type": "integer", "minimum": 0, "maximum": 500}, {"type": "string", "pattern": "^([0-9]+%?|off)$"}, {"const": false},
    ]});
    restarts.schema["properties"]["windows"]["items"] = json!({"type": "string"});
    let mut settings = vec![
        image,
        Setting {
            schema: json!({"type": ["integer", "null"], "minimum": 0}),
            ..plain(
                "replicas",
                Value::Null,
                "How many pods run. The default is one, or two with highAvailability.",
            )
        },
        plain(
            "env",
            json!([]),
            "More variables for the container. Each flag has one, such as OPERATOR_LOG_LEVEL.",
        ),
        plain("extraArgs", json!([]), "Flags for the operator."),
        restarts,
        closed(
            "ports",
            json!({"health": 8081, "metrics": 8443, "webhook": 9443}),
            "The container's ports. A private GKE cluster reaches webhooks only on 10250 and 443.",
        ),
        plain(
            "resources",
            container["resources"].clone(),
            "The container's requests and limits. Set one to null to remove it.",
        ),
        plain("podAnnotations", json!({}), "More annotations for the pods."),
        plain("podLabels", json!({}), "More labels for the pods."),
        plain(
            "podSecurityContext",
            pod["securityContext"].clone(),
            "The pods' security context.",
        ),
        plain(
            "securityContext",
            container["securityContext"].clone(),
            "The container's security context.",
        ),
        plain("affinity", json!({}), as_in_a_pod),
        plain(
            "hostNetwork",
            json!(false),
            "Uses the node's network, for an API server that cannot reach pods. Each replica then needs a node with its ports free.",
        ),
        plain("imagePullSecrets", json!([]), as_in_a_pod),
        plain("nodeSelector", json!({}), as_in_a_pod),
        plain("priorityClassName", json!(""), as_in_a_pod),
        plain("tolerations", json!([]), as_in_a_pod),
        plain(
            "topologySpreadConstraints",
            json!([]),
            "As in a pod's spec. They take the place of those of highAvailability.",
        ),
        plain("extraVolumes", json!([]), "More volumes for the pods."),
        plain("extraVolumeMounts", json!([]), "More mounts for the container."),
        plain(
            "extraObjects",
            json!([]),
            "More objects to install. One that is given as a string is a template.",
        ),
        closed(
            "serviceAccount",
            account,
            "The operator's ServiceAccount. Without a name it has the operator's.",
        ),
        closed(
            "rbac",
            json!({"create": true}),
            "Whether the operator's roles and bindings are installed.",
        ),
        closed(
            "crds",
            json!({"install": true, "keep": true, "annotations": {}}),
            "Whether the CRDs are installed, and whether they outlast the release. Deleting a CRD deletes all its objects.",
        ),
        closed(
            "uninstall",
            json!({"hook": true, "releaseFinalizers": false}),
            "The Job that ends a kept CRD's calls to its conversion webhook. It can also remove the operator's finalizers, without their cleanup.",
        ),
    ];
    let switches = install.components().into_iter();
    settings.extend(switches.map(|it| plain(&it.name.to_lower_camel_case(), json!(false), it.about)));
    settings.push(plain(
        "monitoringLabels",
        json!({}),
        "The labels by which Prometheus selects the ServiceMonitor and the rules. The default is those that it asks for in the cluster, or else release: kube-prometheus-stack.",
    ));
    settings.push(shards);
    let resources = install.description.switches();
    if !resources.is_empty() {
        let about = "Resources that the operator does not watch, and gets no right to.";
        let mut unwatched = plain("noWatch", json!([]), about);
        unwatched.schema["items"] = json!({"enum": resources});
        settings.push(unwatched);
    }
    settings
}

/// The standard values with the author's defaults, and then the author's own values.
pub(super) fn all(install: Install<'_>, authors: &Map<String, Value>) -> Result<Vec<Setting>> {
    let mut settings = standard(install);
    for (name, value) in authors {
        let Some(setting) = settings.iter_mut().find(|setting| setting.name == *name) else {
            settings.push(Setting {
                schema: json!({}),
                ..plain(name, value.clone(), "A value of this operator's own.")
            });
            continue;
        };
        // A list of types has null as its second.
        let type_in = |schema: &Value| schema["type"].get(0).unwrap_or(&schema["type"]).clone();
        let fits =
            |schema: &Value, value: &Value| type_in(schema).is_null() || type_in(schema) == type_of(value)["type"];
        let wanted = type_in(&setting.schema);
        let wanted = wanted.as_str().unwrap_or_default();
        ensure!(
            fits(&setting.schema, value),
            "correct values.{name} in {FILE}: it must be of the type {wanted}"
        );
        for (field, value) in entries(value).filter(|_| setting.schema["additionalProperties"] == false) {
            ensure!(
                setting.schema["properties"]
                    .get(field)
                    .is_some_and(|schema| fits(schema, value)),
                "correct values.{name}.{field} in {FILE}: the chart has no such value of that type. Put text in quotes"
            );
        }
        json_patch::merge(&mut setting.default, value);
    }
    Ok(settings)
}

pub(super) fn defaults(settings: &[Setting]) -> Value {
    settings
        .iter()
        .map(|it| (it.name.clone(), it.default.clone()))
        .collect()
}

pub(super) fn file(settings: &[Setting]) -> Result<String> {
    let entry = |it: &Setting| {
        Ok(format!(
            "\n# {}\n{}",
            it.about,
            yaml::write(&[json!({&it.name: it.default})])?
        ))
    };
    settings.iter().map(entry).collect()
}

pub(super) fn schema(settings: &[Setting]) -> Value {
    // A parent chart gives a subchart its `global`, and turns it on with `enabled`.
    let mut properties = json!({"global": {"type": "object"}, "enabled": {"type": "boolean"}});
    for setting in settings {
        properties[&setting.name] = setting.schema.clone();
        properties[&setting.name]["description"] = setting.about.into();
    }
    let mut schema = json!({"type": "object", "additionalProperties": false, "properties": properties});
    schema.sort_all_objects();
    schema
}

pub(super) fn readme(name: &str, settings: &[Setting]) -> String {
    // Entities keep an author's text from being taken for Markdown or HTML.
    let cell = |text: &str| -> String {
        let escape = |c: char| match "<>&|`*_[]\\\n".contains(c) {
            true => format!("&#{};", u32::from(c)),
            false => c.to_string(),
        };
        text.chars().map(escape).collect()
    };
    let row = |it: &Setting| {
        let mut default = it.default.clone();
        default.sort_all_objects();
        format!(
            "| {} | <code>{}</code> | {} |\n",
            cell(&it.name),
            cell(&default.to_string()),
            cell(it.about)
        )
    };
    format!(
        "# {name}\n\n```sh\nhelm install {name} . --namespace {name}-system --create-namespace\n```\n\n\
         | Value | Default | Meaning |\n|---|---|---|\n{}",
        String::from_iter(settings.iter().map(row))
    )
}
