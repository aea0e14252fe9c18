//! The pod that would take the place of another, and what its refusal means.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Container, Pod, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::{Resource, ResourceExt};
use kubewright_internal::quantity;

use crate::build::PodTemplateExt;
use crate::spec;

/// The pod of this name, as the StatefulSet's controller would ask for it.
pub(crate) fn of_stateful_set(set: &StatefulSet, name: &str) -> Pod {
    let spec = spec::of(set);
    let mut template = spec.template;
    for claim in spec.volume_claim_templates.iter().flatten().map(ResourceExt::name_any) {
        if let Some(volumes) = template.spec.as_mut().and_then(|pod| pod.volumes.as_mut()) {
            volumes.retain(|volume| volume.name != claim);
        }
        template = template.with_claim(&claim, &format!("{claim}-{name}"));
    }
    let pod = template.spec.get_or_insert_default();
    pod.hostname = Some(name.to_owned());
    pod.subdomain = spec.service_name.filter(|service| !service.is_empty());
    let mut pod = of_template(template, name, set.controller_owner_ref(&()));
    let label = "statefulset.kubernetes.io/pod-name".to_owned();
    pod.labels_mut().insert(label, name.to_owned());
    pod
}

pub(crate) fn of_template(template: PodTemplateSpec, name: &str, owner: Option<OwnerReference>) -> Pod {
    let given = template.metadata.unwrap_or_default();
    // To block an owner's deletion takes a right of its own.
    let owner = owner.map(|owner| OwnerReference {
        block_owner_deletion: None,
        ..owner
    });
    Pod {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: given.labels,
            annotations: given.annotations,
            owner_references: owner.map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        spec: template.spec,
        status: None,
    }
}

/// Whether a quota refuses the new pod only because `old` still counts against it. Quotas are checked after all else.
pub(crate) fn fits_once_gone(refusal: &str, old: &Pod) -> bool {
    let Some((_, figures)) = refusal.split_once("exceeded quota: ") else {
        return false;
    };
    // Each part reads like `used: limits.cpu=2,pods=3`.
    let part = |title: &str| {
        let found = figures.split(", ").find_map(|part| part.strip_prefix(title));
        found.unwrap_or_default().split(',').map(|figure| {
            let (resource, amount) = figure.split_once('=')?;
            Some((resource, quantity::nanos(amount)?))
        })
    };
    let mut rows = part("requested: ").zip(part("used: ")).zip(part("limited: "));
    rows.all(|row| match row {
        ((Some((resource, requested)), Some((_, used))), Some((_, limit))) => {
            used.saturating_sub(usage(old, resource)).saturating_add(requested) <= limit
        }
        _ => false,
    })
}

/// What a pod takes of a quota's resource, in billionths.
fn usage(pod: &Pod, resource: &str) -> i128 {
    if resource == "pods" || resource == "count/pods" {
        return quantity::nanos("1").unwrap_or_default();
    }
    let of = |container: &Container| {
        let given = container.resources.as_ref()?;
        let (amounts, name) = match resource.strip_prefix("limits.") {
            Some(name) => (&given.limits, name),
            None => (&given.requests, resource.trim_start_matches("requests.")),
        };
        quantity::nanos(&amounts.as_ref()?.get(name)?.0)
    };
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let first = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    let (sidecars, first): (Vec<_>, Vec<_>) = first.partition(|it| it.restart_policy.is_some());
    let running = containers.chain(sidecars).filter_map(of).fold(0, i128::saturating_add);
    first.into_iter().filter_map(of).fold(running, i128::max)
}
