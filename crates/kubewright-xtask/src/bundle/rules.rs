//! What OLM and OperatorHub ask of a bundle, beside what its generator ensures. Pure.

use kubewright_internal::description::{Description, Webhook, is_dns_subdomain};

use super::csv::SKIP_RANGE;
use crate::package::Bundle;

const CAPABILITIES: [&str; 5] = [
    "Basic Install",
    "Seamless Upgrades",
    "Full Lifecycle",
    "Deep Insights",
    "Auto Pilot",
];

const CATEGORIES: [&str; 16] = [
    "AI/Machine Learning",
    "Application Runtime",
    "Big Data",
    "Cloud Provider",
    "Database",
    "Developer Tools",
    "Integration & Delivery",
    "Logging & Tracing",
    "Modernization & Migration",
    "Monitoring",
    "Networking",
    "Observability",
    "OpenShift Optional",
    "Security",
    "Storage",
    "Streaming & Messaging",
];

/// Each field that is missing or wrong, with what it should be.
pub(super) fn about_metadata(bundle: &Bundle, has_icon: bool) -> Vec<String> {
    let length = |text: &str| text.trim().chars().count();
    let is_a_repository = |name: &str| {
        let last_part = name.rsplit('/').next().unwrap_or_default();
        name.parse::<oci_client::Reference>().is_ok() && !last_part.contains([':', '@'])
    };
    let has_maintainers = bundle
        .maintainers
        .iter()
        .all(|it| length(&it.name) > 0 && it.email.contains('@'));
    let has_links = bundle
        .links
        .iter()
        .all(|it| length(&it.name) > 0 && it.url.contains("://"));
    let capabilities = format!("capabilities: one of {}", CAPABILITIES.join(", "));
    let categories = format!("categories: any of {}", CATEGORIES.join(", "));
    let is_an_operand = |(name, image): (&String, &String)| {
        is_dns_subdomain(name) && name != "operator" && image.parse::<oci_client::Reference>().is_ok()
    };
    let rules = [
        (
            bundle.categories.iter().all(|it| CATEGORIES.contains(&it.as_str())),
            categories.as_str(),
        ),
        (
            bundle.related_images.iter().all(is_an_operand),
            "relatedImages: names in lowercase, other than operator, each with an image",
        ),
        (
            !bundle
                .annotations
                .keys()
                .any(|it| it != SKIP_RANGE && it.eq_ignore_ascii_case(SKIP_RANGE)),
            "annotations: olm.skipRange in just that case",
        ),
        (
            is_a_repository(&bundle.image),
            "image: the name of the bundles' images, without a tag",
        ),
        (
            (3..=50).contains(&length(&bundle.display_name)),
            "displayName: from 3 to 50 characters",
        ),
        (
            length(&bundle.description) >= 20,
            "description: at least 20 characters of Markdown",
        ),
        (
            length(&bundle.provider) >= 3,
            "provider: who publishes it, in at least 3 characters",
        ),
        (
            has_icon,
            "icon: the path of a PNG, JPEG, GIF or SVG file, from the project's root",
        ),
        (
            has_maintainers && !bundle.maintainers.is_empty(),
            "maintainers: at least one, each with a name and an email",
        ),
        (
            has_links && !bundle.links.is_empty(),
            "links: at least one, each with a name and a url",
        ),
        (
            bundle
                .capabilities
                .as_deref()
                .is_none_or(|it| CAPABILITIES.contains(&it)),
            &capabilities,
        ),
        (
            bundle.channels.iter().all(|it| is_dns_subdomain(it)),
            "channels: names such as stable or v1.2",
        ),
        (
            bundle
                .min_kube_version
                .as_deref()
                .is_none_or(|it| it.parse::<semver::Version>().is_ok()),
            "minKubeVersion: three numbers, such as 1.31.0",
        ),
    ];
    rules
        .iter()
        .filter(|(holds, _)| !holds)
        .map(|(_, rule)| (*rule).to_owned())
        .collect()
}

pub(super) fn advice(bundle: &Bundle) -> Vec<String> {
    let annotations = ["createdAt", "repository", "support"].into_iter();
    let absent = annotations.filter(|name| !bundle.annotations.contains_key(*name));
    let lists = [("keywords", &bundle.keywords), ("categories", &bundle.categories)];
    let empty = lists
        .iter()
        .filter(|(_, list)| list.is_empty())
        .map(|(name, _)| (*name).to_owned());
    let all = empty.chain(absent.map(|name| format!("annotations.{name}")));
    all.map(|name| format!("OperatorHub also asks for bundle.{name}"))
        .collect()
}

/// OLM gives each webhook a namespace selector of its own, so ours is lost. It spares the operator's own namespace.
pub(super) fn about_webhooks(description: &Description) -> Vec<String> {
    let problem = |hook: &Webhook| {
        let is_in_a_protected_group =
            ["*", "olm.operatorframework.io", "operators.coreos.com"].contains(&hook.group.as_str());
        let is_on_webhooks = hook.group == "admissionregistration.k8s.io"
            && (hook.plural == "*" || hook.plural.ends_with("webhookconfigurations"));
        let why = if is_in_a_protected_group || is_on_webhooks {
            "is on a kind that OLM keeps free of webhooks; remove it"
        } else if hook.namespace_selector.is_some() {
            "has a namespace selector, and would be called for every namespace; select by the objects' labels"
        } else if hook.is_on_a_built_in_kind() && !hook.fail_open && !needs_a_label(hook) && !hook.is_only_for_scale() {
            "could refuse the operator's own pods or Lease while it is down; make it fail open, or have it select \
             objects by a label"
        } else {
            return None;
        };
        Some(format!("{} {why}", hook.path))
    };
    description.webhooks.iter().filter_map(problem).collect()
}

/// Whether it is called only for objects that someone has labelled for it.
fn needs_a_label(hook: &Webhook) -> bool {
    hook.object_selector.as_ref().is_some_and(|selector| {
        let mut expressions = selector.match_expressions.iter().flatten();
        selector.match_labels.as_ref().is_some_and(|labels| !labels.is_empty())
            || expressions.any(|it| it.operator == "In" || it.operator == "Exists")
    })
}
