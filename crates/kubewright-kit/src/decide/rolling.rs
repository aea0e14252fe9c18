//! Which pod of a StatefulSet restarts next. Nothing is remembered, so an update goes on by itself after a crash.

use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetSpec};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::members::{is_ready, revision};
use crate::build::names;
use crate::spec;

#[derive(Debug, PartialEq)]
pub(crate) enum Step<'a> {
    Nothing,
    Wait(String),
    /// The pod of this name does not exist, perhaps because it is refused. With a text, the update waits for it.
    Missing(String, Option<String>),
    Restart(&'a Pod),
}

/// `pods` are in the order in which the author wants them restarted.
pub(crate) fn next_step<'a>(set: &StatefulSet, pods: impl IntoIterator<Item = &'a Pod>) -> Step<'a> {
    // Until its controller has seen the change, a pod would come back as it was. The set is not ready meanwhile.
    let status = set
        .status
        .as_ref()
        .filter(|status| status.observed_generation >= set.metadata.generation);
    let newest = status.and_then(|status| status.update_revision.as_deref());
    if newest.is_none() || set.metadata.deletion_timestamp.is_some() {
        return Step::Nothing;
    }
    let name = set.name_any();
    let is_of_the_set = |pod: &&Pod| names::split_number(&pod.name_any()).is_some_and(|(stem, _)| stem == name);
    let pods: Vec<&Pod> = pods.into_iter().filter(is_of_the_set).collect();
    let outdated: Vec<&Pod> = pods.iter().copied().filter(|pod| revision(pod) != newest).collect();
    let spec = spec::of(set);
    let replicas = spec.replicas.unwrap_or(1);
    let start = spec.ordinals.and_then(|ordinals| ordinals.start).unwrap_or(0);
    let mut expected = (start..start.saturating_add(replicas)).map(|number| format!("{name}-{number}"));
    let missing = expected.find(|name| pods.iter().all(|pod| pod.name_any() != *name));
    let Some(first) = outdated.first() else {
        return missing.map_or(Step::Nothing, |name| Step::Missing(name, None));
    };
    if let Some(stopping) = pods.iter().find(|pod| pod.metadata.deletion_timestamp.is_some()) {
        return Step::Wait(format!("waiting for the pod {} to stop", stopping.name_any()));
    }
    if usize::try_from(replicas) != Ok(pods.len()) {
        let why = format!("waiting until there are {replicas} pods, and not {}", pods.len());
        return match missing {
            Some(name) => Step::Missing(name, Some(why)),
            None => Step::Wait(why),
        };
    }
    // The last update may be what broke this pod, and then only this one can mend it.
    if let Some(broken) = outdated.iter().find(|pod| !is_ready(pod)) {
        return Step::Restart(broken);
    }
    if let Some(starting) = pods.iter().find(|pod| !is_ready(pod)) {
        return Step::Wait(format!("waiting for the pod {} to be ready", starting.name_any()));
    }
    // Kubernetes keeps the time. A status that has not counted the last new pod yet may still count the one that it replaced.
    let are_available = status.is_some_and(|status| {
        status.available_replicas == Some(replicas)
            && usize::try_from(status.updated_replicas.unwrap_or(0)) == Ok(pods.len() - outdated.len())
    });
    match spec.min_ready_seconds {
        Some(seconds @ 1..) if !are_available => {
            Step::Wait(format!("waiting until every pod has been ready for {seconds} s"))
        }
        _ => Step::Restart(first),
    }
}

pub(crate) fn is_on_delete(spec: &StatefulSetSpec) -> bool {
    let strategy = spec.update_strategy.as_ref();
    strategy.is_some_and(|it| it.type_.as_deref() == Some("OnDelete"))
}

/// Whether it may have an old pod that Kubernetes leaves alone, and would restart under another strategy.
pub(crate) fn may_have_waiting_pods(set: &StatefulSet) -> bool {
    let status = set.status.clone().unwrap_or_default();
    let is_current = status.observed_generation >= set.metadata.generation;
    let spec = spec::of(set);
    // In a replacement its pods have no owner for a moment, and neither StatefulSet's status counts them.
    let pods = status.replicas.max(spec.replicas.unwrap_or(1));
    is_on_delete(&spec) && !(is_current && status.updated_replicas.unwrap_or(0) >= pods)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each word is a pod's number, its revision, and `+` if it is ready, `-` if not, or `x` if it is stopping.
    fn step(observed: i64, pods: &str) -> String {
        let set = json!({
            "metadata": {"name": "db", "generation": 2},
            "spec": {"replicas": 3},
            "status": {"observedGeneration": observed, "updateRevision": "b"},
        });
        let pod = |word: &str| {
            let stopping = word.ends_with('x').then_some("2020-01-01T00:00:00Z");
            let ready = if word.ends_with('-') { "False" } else { "True" };
            let labels = json!({"controller-revision-hash": word[1..2]});
            serde_json::from_value::<Pod>(json!({
                "metadata": {"name": format!("db-{}", &word[..1]), "labels": labels, "deletionTimestamp": stopping},
                "status": {"conditions": [{"type": "Ready", "status": ready}]},
            }))
        };
        let pods: Vec<Pod> = pods.split(' ').map(|word| pod(word).unwrap()).collect();
        match next_step(&serde_json::from_value(set).unwrap(), &pods) {
            Step::Nothing => "nothing".to_owned(),
            Step::Wait(why) | Step::Missing(_, Some(why)) => why,
            Step::Missing(pod, None) => format!("{pod} is missing"),
            Step::Restart(pod) => pod.name_any(),
        }
    }

    #[test]
    fn one_pod_restarts_at_a_time_in_the_given_order() {
        assert_eq!(step(2, "1a+ 2a+ 0a+"), "db-1");
        assert_eq!(step(2, "1ax 2a+ 0a+"), "waiting for the pod db-1 to stop");
        assert_eq!(step(2, "2a+ 0a+"), "waiting until there are 3 pods, and not 2");
        assert_eq!(step(2, "1b- 2a+ 0a+"), "waiting for the pod db-1 to be ready");
        assert_eq!(step(2, "1b+ 2a+ 0a+"), "db-2");
        assert_eq!(step(2, "1b+ 2b+ 0b-"), "nothing");
        assert_eq!(step(2, "2b+ 0b+"), "db-1 is missing");
    }

    #[test]
    fn a_broken_pod_goes_first_and_a_stranger_or_an_old_status_moves_nothing() {
        assert_eq!(step(2, "1a+ 2c- 0a+"), "db-2");
        assert_eq!(step(2, "za- 1b+ 2b+ 0b+"), "nothing");
        assert_eq!(step(1, "1a+ 2a+ 0a+"), "nothing");
    }
}
