//! `deploy/chart`.
//!
//! The templates are the same for every operator. What comes from its code is kept as data under `files/`, so nothing that
//! an author wrote is ever read as a template. A test compares what the chart renders with what kustomize builds.

mod values;

use anyhow::Result;
use kubewright_install::Install;
use kubewright_install::protection::kept_by_gitops;
use kubewright_internal::description::Description;
use kubewright_internal::json::items;
use serde_json::{Value, json};

use super::Files;
use crate::package::Package;
use crate::yaml;

/// The templates replace this. It starts with a brace so that it is quoted, as the namespace `123` has to be.
const NAMESPACE: &str = "{release-namespace}";

const TEMPLATES: [(&str, &str); 6] = [
    ("_kubewright.tpl", include_str!("../../../assets/chart/_helpers.tpl")),
    ("operator.yaml", include_str!("../../../assets/chart/deployment.yaml")),
    (
        "operator-account.yaml",
        include_str!("../../../assets/chart/serviceaccount.yaml"),
    ),
    (
        "operator-objects.yaml",
        include_str!("../../../assets/chart/objects.yaml"),
    ),
    ("operator-rbac.yaml", include_str!("../../../assets/chart/rbac.yaml")),
    (
        "operator-uninstall.yaml",
        include_str!("../../../assets/chart/uninstall.yaml"),
    ),
];

pub(super) fn add(
    files: &mut Files,
    description: &Description,
    version: &str,
    package: &Package,
    manual: &str,
) -> Result<()> {
    let name = &description.name;
    let install = Install {
        manual,
        ..Install::new(description, NAMESPACE)
    };
    let mut add = |path: &str, text: &str| files.add(format!("deploy/chart/{path}"), text);

    let mut chart = json!({"apiVersion": "v2", "name": name, "description": format!("Installs {name}."), "version": version, "appVersion": version});
    json_patch::merge(&mut chart, &json!(package.chart));
    add("Chart.yaml", &yaml::write(&[chart])?);
    // Both of these are DNS names, so they cannot break out of a template.
    for (file, text) in TEMPLATES {
        add(
            &format!("templates/{file}"),
            &text.replace("@NAME@", name).replace("@DOMAIN@", &description.domain),
        );
    }

    let mut data = vec![
        ("operator", vec![facts(install)]),
        ("crds", install.crds().into_iter().map(kept_by_gitops).collect()),
        ("services", install.workload().split_off(1)),
        ("reference-policies", install.reference_policies()),
        ("user-roles", install.user_roles()),
        ("webhooks", install.webhook_configurations()),
        (
            "webhooks-single-namespace",
            install.own_namespace_webhook_configurations(),
        ),
    ];
    // The objects of these two are roles, which the templates make.
    let components = install.components().into_iter();
    let components =
        components.filter(|it| !["auto-sharding", "single-namespace", "namespace-selector"].contains(&it.name));
    data.extend(components.map(|component| (component.name, component.objects)));
    for (file, objects) in data.iter().filter(|(_, objects)| !objects.is_empty()) {
        add(&format!("files/{file}.yaml"), &yaml::write(objects)?);
    }

    let settings = values::all(install, &package.values)?;
    add("values.yaml", &values::file(&settings)?);
    add("files/defaults.yaml", &yaml::write(&[values::defaults(&settings)])?);
    add("values.schema.json", &format!("{:#}\n", values::schema(&settings)));
    add("README.md", &values::readme(name, &settings));
    Ok(())
}

/// What the templates need to know of the operator.
fn facts(install: Install<'_>) -> Value {
    let description = install.description;
    let rules = |kind: &str, suffix: &str| rules_with(install, None, kind, suffix);
    let mut callers = rules("ClusterRole", "certificates");
    for rule in callers.as_array_mut().into_iter().flatten() {
        if items(&rule["apiGroups"]).any(|group| group == "admissionregistration.k8s.io") {
            rule["resourceNames"] = json!([description.names().webhook_configuration() + "{suffix}"]);
        }
    }
    let mut facts = json!({
        "servesWebhooks": description.serves_webhooks(),
        "rules": {
            "watched": rules("ClusterRole", "watched"),
            "cluster": rules("ClusterRole", "cluster"),
            "own": rules("Role", "own"),
            "namespaces": rules("ClusterRole", "namespaces"),
            "certificateCallers": callers,
            "certificateSecret": rules("Role", "certificates"),
            "removal": rules("ClusterRole", "removal"),
            "finalizers": install.finalizer_rules(),
        },
    });
    for switch in description.switches() {
        for role in ["watched", "cluster"] {
            let always = rules("ClusterRole", role);
            let all = rules_with(install, Some(switch), "ClusterRole", role);
            let more = items(&all).filter(|rule| items(&always).all(|it| it != *rule));
            facts["rules"]["switchable"][switch][role] = more.cloned().collect();
        }
    }
    facts
}

/// The rules of one role, if every watch that can be is turned off, but for that of the resource `switch`.
fn rules_with(install: Install<'_>, switch: Option<&str>, kind: &str, suffix: &str) -> Value {
    let mut description = install.description.clone();
    description
        .rules
        .retain(|rule| rule.switch.is_none() || rule.switch.as_deref() == switch);
    let install = Install {
        description: &description,
        ..install
    };
    let name = format!("{}-{suffix}", description.name);
    let mut roles = [
        install.rbac(),
        install.namespace_selector_rbac(),
        install.removal_rbac(),
    ]
    .into_iter()
    .flatten();
    let role = roles.find(|role| role["kind"] == kind && role["metadata"]["name"] == name);
    role.map_or(json!([]), |role| role["rules"].clone())
}
