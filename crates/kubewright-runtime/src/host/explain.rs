//! Why an object is as it is. The answer has names and states, and no field of any object but the Target's conditions.

use std::collections::BTreeSet;
use std::sync::Arc;

use kubewright_internal::explanation::{ChildState, ControllerView, Explanation, ReadState, WorkloadAddress};
use kubewright_internal::rollouts;

use crate::controller::Controller;
use crate::model::{IndexValue, Key, KindInfo, Object, Readiness, panics, slot_of};
use crate::pass::state::ChildLocation;
use crate::store::Query;

/// Targets could be each other's children.
const DEPTH: usize = 4;

/// `kind` is as the user typed it. The error says why there is nothing to explain.
pub(super) fn explain(
    controllers: &[Arc<Controller>],
    kind: &str,
    key: &Key,
    leading: bool,
) -> Result<Explanation, String> {
    let responsible: Vec<_> = controllers
        .iter()
        .filter(|controller| is_called(controller.kind(), kind))
        .collect();
    let Some(first) = responsible.first() else {
        let kinds: BTreeSet<&str> = controllers.iter().map(|controller| &*controller.kind().name).collect();
        return Err(format!(
            "no controller has the kind {kind}; its kinds are {}",
            Vec::from_iter(kinds).join(", ")
        ));
    };
    let kind = first.kind();
    let views: Vec<ControllerView> = responsible
        .iter()
        .filter_map(|controller| view(controller, key, controllers))
        .collect();
    if !views.is_empty() {
        return Ok(Explanation {
            kind: kind.to_string(),
            name: key.to_string(),
            leading,
            controllers: views,
        });
    }
    let why = if kind.namespaced && key.namespace().is_none() {
        "needs a namespace; write NAMESPACE/NAME".to_owned()
    } else if let Some(why) = first.context.targets.staleness(key.namespace()) {
        format!("is not known, as the cache has not synced: {why}")
    } else if first
        .assigner
        .share
        .as_ref()
        .is_some_and(|share| share.enter(key).is_none())
    {
        let fix = "`explain` finds that one if it runs outside the pod";
        format!("is in slot {}, which is another replica's; {fix}", slot_of(key))
    } else {
        "does not exist, or is outside this operator's namespaces, selector or shard".to_owned()
    };
    Err(format!("{kind} {key} {why}"))
}

/// Whether `name` is this kind or its resource, in any case, with or without its group.
fn is_called(kind: &KindInfo, name: &str) -> bool {
    let api = &kind.api;
    let (name, group) = name.split_once('.').unwrap_or((name, &api.group));
    group == api.group && (api.kind.eq_ignore_ascii_case(name) || api.plural.eq_ignore_ascii_case(name))
}

fn view(controller: &Controller, key: &Key, all: &[Arc<Controller>]) -> Option<ControllerView> {
    let target = controller.context.targets.peek(key)?;
    let passes = controller.past_passes(key);
    let mut stale_caches = controller.stale_caches(key.namespace());
    let holdings = controller.context.memory.locations(key);
    stale_caches.extend(holdings.iter().filter_map(|it| {
        it.cluster
            .caches
            .get(&it.handle.source)
            .ok()?
            .staleness(key.namespace())
    }));
    Some(ControllerView {
        controller: controller.name().to_owned(),
        waits_for: passes
            .first()
            .map(|last| last.message.clone())
            .filter(|message| !message.is_empty()),
        next: controller.queue.with(|schedule, now| schedule.next_pass(key, now)),
        release: controller
            .context
            .pacer
            .as_ref()
            .and_then(|it| it.describe(&controller.context.id_of(key))),
        stale_caches,
        conditions: target.conditions(),
        children: children(controller, &target, all, DEPTH),
        reads: reads(controller, key),
        passes,
    })
}

/// A child that is itself a Target has its own children, down to `depth` more levels.
fn children(controller: &Controller, target: &Object, all: &[Arc<Controller>], depth: usize) -> Vec<ChildState> {
    let context = &controller.context;
    let mut children = Vec::new();
    let holdings = context.memory.locations(&target.key);
    let at_home = context.possible_children(&target.key).into_iter();
    let mut possible: Vec<_> = at_home
        .map(|(handle, child)| (handle, &context.cluster, None, child))
        .collect();
    for ChildLocation {
        handle,
        cluster,
        origin,
    } in &holdings
    {
        let cache = cluster.caches.get(&handle.source).into_iter();
        let found = cache.flat_map(|cache| cache.children_of(&target.key));
        possible.extend(found.map(|child| (handle, cluster, origin.as_deref(), child)));
    }
    for (handle, cluster, origin, child) in possible {
        let owner = handle.owner_with(context.owner(target), origin);
        if !handle.ownership(owner, &child, &child.meta()).is_certain() {
            continue;
        }
        let readiness = panics::catch(|| handle.readiness_of(&child, handle.status_schema(cluster)));
        let message = match readiness.unwrap_or_else(|panic| Readiness::Failed(format!("the readiness rule {panic}"))) {
            Readiness::Ready => None,
            Readiness::Progressing(why) | Readiness::Failed(why) => Some(why),
        };
        let kind = handle.kind();
        let mut state = ChildState::new(&kind.name, format!("{}{}", child.key, kind.site_suffix()), message);
        let has_pods = kind.is_job() || (kind.api.group == "apps" && rollouts::runs_pods_for_good(&kind.name));
        state.workload = (has_pods && kind.is_at_home()).then(|| WorkloadAddress {
            path: format!("{}/{}", kind.requests(child.key.namespace()).url_path, child.key.name()),
            uid: child.uid.to_string(),
        });
        for inner in all
            .iter()
            .filter(|it| depth > 0 && kind.is_at_home() && it.kind().qualified == kind.qualified)
        {
            let as_a_target = inner.context.targets.peek(&child.key);
            state.children.extend(
                as_a_target
                    .iter()
                    .flat_map(|it| self::children(inner, it, all, depth - 1)),
            );
        }
        if !children.contains(&state) {
            children.push(state);
        }
    }
    children
}

fn reads(controller: &Controller, target: &Key) -> Vec<ReadState> {
    let mut states = Vec::new();
    for read in controller.reads_of(target).iter() {
        let namespace = read.query.namespace().unwrap_or("*");
        let name = match &read.query {
            // The handles make these reads for their own purposes.
            Query::Served
            | Query::Synced(_)
            | Query::Indexed {
                value: IndexValue::Unknown,
                ..
            } => continue,
            Query::Object(key) => key.to_string(),
            Query::List(_) => format!("{namespace}/*"),
            // The value is not shown, as it can come from a Secret.
            Query::Indexed { .. } => format!("{namespace}/(by index)"),
        };
        let found = read.cache.read(&read.query, None).ok().map(|objects| objects.len());
        states.push(ReadState {
            found,
            kind: read.cache.kind().to_string(),
            name: name + &read.cache.kind().site_suffix(),
        });
    }
    states.sort();
    states
}
