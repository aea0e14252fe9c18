use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, RuleWithOperations, ServiceReference, ValidatingWebhook, ValidatingWebhookConfiguration,
    WebhookClientConfig,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1 as extensions;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use kubewright_internal::description::{CONVERT_PATH, Webhook, is_converted};
use serde_json::Value;

use crate::install::{Install, some, value};

/// The name of the condition that spares the operator's own Deployments.
pub(crate) const NOT_OURS: &str = "not-the-operator";
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// The server admits these too. Saying it here as well lets finalizers be removed while the operator is down.
const NOT_A_FINALIZER_REMOVAL: &str = "\
!(request.operation == 'UPDATE' && has(oldObject.metadata.deletionTimestamp) && has(oldObject.metadata.finalizers)
  && (!has(object.metadata.finalizers) || object.metadata.finalizers.all(f, f in oldObject.metadata.finalizers))
  && size(object) == size(oldObject)
  && object.all(k, k == 'metadata' || (k in oldObject && object[k] == oldObject[k]))
  && ['labels', 'annotations', 'ownerReferences'].all(k, k in object.metadata
    ? k in oldObject.metadata && object.metadata[k] == oldObject.metadata[k]
    : !(k in oldObject.metadata)))";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Coverage {
    Cluster,
    OwnNamespace,
}

pub(crate) fn configurations(install: Install<'_>, coverage: Coverage) -> Vec<Value> {
    let kinds = [
        (true, "MutatingWebhookConfiguration"),
        (false, "ValidatingWebhookConfiguration"),
    ];
    let configurations = kinds.into_iter().filter_map(|(mutating, kind)| {
        let hooks = install
            .description
            .webhooks
            .iter()
            .filter(|hook| hook.mutating == mutating);
        let webhooks: Vec<_> = hooks
            .enumerate()
            .map(|(index, hook)| entry(install, hook, index, coverage))
            .collect();
        let metadata = install.cluster_meta(install.description.names().webhook_configuration());
        (!webhooks.is_empty()).then(|| {
            // The two kinds differ only in a field that we leave at its default.
            let mut configuration = value(&ValidatingWebhookConfiguration {
                metadata,
                webhooks: Some(webhooks),
            });
            configuration["kind"] = kind.into();
            // AKS would otherwise add to each namespace selector, with which the next server-side apply conflicts.
            configuration["metadata"]["annotations"]["admissions.enforcer/disabled"] = "true".into();
            configuration
        })
    });
    configurations.collect()
}

fn entry(install: Install<'_>, hook: &Webhook, index: usize, coverage: Coverage) -> ValidatingWebhook {
    let mut namespace_selector = hook.namespace_selector.clone();
    let mut object_selector = hook.object_selector.clone();
    // A webhook on a built-in kind could refuse the very pods, Secret and Lease that it needs in order to come back.
    let built_in = hook.is_on_a_built_in_kind();
    if coverage == Coverage::OwnNamespace {
        require(&mut namespace_selector, NAMESPACE_NAME, "In", &[install.namespace]);
        // What is sent for a connection has no metadata, so it would match no selector at all.
        if built_in && !hook.operations.contains("CONNECT") {
            require(
                &mut object_selector,
                "app.kubernetes.io/name",
                "NotIn",
                &[install.name()],
            );
        }
    } else if built_in {
        require(
            &mut namespace_selector,
            NAMESPACE_NAME,
            "NotIn",
            &["kube-node-lease", "kube-system", install.namespace],
        );
    }
    let (service, url) = address(install, &hook.path);
    let earlier = install
        .description
        .webhooks
        .iter()
        .filter(|other| other.mutating == hook.mutating)
        .take(index);
    let number = earlier.filter(|other| other.plural == hook.plural).count() + 1;
    let suffix = if number > 1 {
        format!("{number}.")
    } else {
        String::new()
    };
    ValidatingWebhook {
        name: format!("{}.{suffix}{}", hook.plural, install.description.domain),
        admission_review_versions: vec!["v1".to_owned()],
        client_config: WebhookClientConfig {
            ca_bundle: None,
            service,
            url,
        },
        failure_policy: some(if hook.fail_open { "Ignore" } else { "Fail" }),
        match_conditions: Some(vec![condition(install, hook, coverage)]),
        match_policy: some("Equivalent"),
        namespace_selector,
        object_selector,
        rules: Some(vec![RuleWithOperations {
            api_groups: Some(vec![hook.group.clone()]),
            api_versions: Some(vec![hook.version.clone()]),
            operations: Some(hook.operations.iter().cloned().collect()),
            resources: Some(hook.resources.clone()),
            scope: None,
        }]),
        side_effects: "None".to_owned(),
        timeout_seconds: Some(hook.timeout_seconds.into()),
    }
}

fn condition(install: Install<'_>, hook: &Webhook, coverage: Coverage) -> MatchCondition {
    // A Scale has no labels to spare it by, and an operator that was scaled to zero must be able to come back.
    if coverage == Coverage::OwnNamespace && hook.is_only_for_scale() && hook.plural == "deployments" {
        return MatchCondition {
            name: NOT_OURS.to_owned(),
            expression: format!("!(request.name + '-').startsWith('{}-')", install.name()),
        };
    }
    MatchCondition {
        name: "not-a-finalizer-removal".to_owned(),
        expression: NOT_A_FINALIZER_REMOVAL.to_owned(),
    }
}

fn require(selector: &mut Option<LabelSelector>, key: &str, operator: &str, values: &[&str]) {
    let values = Some(values.iter().map(|value| (*value).to_owned()).collect());
    let requirement = LabelSelectorRequirement {
        key: key.to_owned(),
        operator: operator.to_owned(),
        values,
    };
    selector
        .get_or_insert_default()
        .match_expressions
        .get_or_insert_default()
        .push(requirement);
}

fn address(install: Install<'_>, path: &str) -> (Option<ServiceReference>, Option<String>) {
    let name = install.description.names().webhook_service();
    let namespace = install.namespace.to_owned();
    match install.webhook_url {
        Some(url) => (None, Some(format!("{url}{path}"))),
        None => (
            Some(ServiceReference {
                name,
                namespace,
                path: some(path),
                port: None,
            }),
            None,
        ),
    }
}

fn with_conversion(
    install: Install<'_>,
    mut crd: extensions::CustomResourceDefinition,
) -> extensions::CustomResourceDefinition {
    if is_converted(&crd) {
        let (service, url) = address(install, CONVERT_PATH);
        let service = service.map(
            |ServiceReference {
                 name,
                 namespace,
                 path,
                 port,
             }| extensions::ServiceReference {
                name,
                namespace,
                path,
                port,
            },
        );
        crd.spec.conversion.get_or_insert_default().webhook = Some(extensions::WebhookConversion {
            client_config: Some(extensions::WebhookClientConfig {
                ca_bundle: None,
                service,
                url,
            }),
            conversion_review_versions: vec!["v1".to_owned()],
        });
    }
    crd
}

impl Install<'_> {
    pub fn crds(self) -> Vec<Value> {
        self.description
            .crds
            .iter()
            .map(|crd| value(&with_conversion(self, crd.clone())))
            .collect()
    }

    pub fn webhook_configurations(self) -> Vec<Value> {
        configurations(self, Coverage::Cluster)
    }

    /// The same, for an operator that works only in its own namespace.
    pub fn own_namespace_webhook_configurations(self) -> Vec<Value> {
        configurations(self, Coverage::OwnNamespace)
    }
}
