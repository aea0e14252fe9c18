//! Turns what was declared into a cluster, controllers and background tasks.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::FutureExt;
use kube::core::Selector;
use kubewright_internal::description::Rule;
use tokio::task::JoinSet;

use super::crd_check;
use crate::assignment::restarts::{Pacer, RestartPacing};
use crate::assignment::{Assigner, Shard, Share};
use crate::author::Declarations;
use crate::cluster::{Cluster, Namespaces};
use crate::controller::{Config, Controller};
use crate::model::ApiError;
use crate::store::{CachePlan, SlotFilter, Source};
use crate::transport::{Policy, Transport};

/// The part of the cluster that the operator is limited to.
#[derive(Default)]
pub(super) struct Scope {
    pub(super) namespaces: BTreeSet<String>,
    /// The Namespaces that match the operator's namespace selector.
    pub(super) selected_namespaces: Option<Arc<Source>>,
    /// The label selector for every controller's Targets.
    pub(super) selector: Selector,
    /// The resources whose switchable watches are off.
    pub(super) unwatched: BTreeSet<String>,
    pub(super) shard: Option<Shard>,
    pub(super) share: Option<Arc<Share>>,
    pub(super) restart_pacing: RestartPacing,
}

/// Where the runtime is to work, and what becomes of its writes there.
pub(super) struct ApiServer {
    pub(super) client: kube::Client,
    pub(super) host: String,
    pub(super) policy: Policy,
}

/// A runtime whose caches are being filled. No pass runs until someone dispatches or stages one.
pub(super) struct Assembly {
    pub(super) cluster: Arc<Cluster>,
    pub(super) controllers: Vec<Arc<Controller>>,
    /// Dropping this stops the watches and every other task.
    pub(super) background: JoinSet<Result<(), String>>,
}

/// What there is to observe once the runtime has started.
pub(super) struct Started {
    pub(super) cluster: Arc<Cluster>,
    pub(super) controllers: Vec<Arc<Controller>>,
    /// The name of the Lease, if there is an election.
    pub(super) lease: Option<String>,
    pub(super) share: Option<Arc<Share>>,
}

pub(super) fn assemble(
    mut declarations: Declarations,
    mut configs: Vec<Config>,
    scope: Scope,
    ApiServer { client, host, policy }: ApiServer,
) -> Result<Assembly, ApiError> {
    if let Some(shard) = &scope.shard {
        narrow_to_shard(&mut configs, &mut declarations.cache_plan, shard);
    }
    let targets: Vec<Arc<Source>> = configs
        .iter()
        .map(|config| declarations.cache_plan.add(scoped_targets(config, &scope)))
        .collect();

    if let Some(share) = &scope.share {
        filter_by_slot(&configs, &targets, &mut declarations, share);
    }
    let mut rules: Vec<Rule> = declarations.grants.into_iter().map(Into::into).collect();
    rules.retain(|rule| rule.switch.as_ref().is_none_or(|it| !scope.unwatched.contains(it)));
    let transport = Transport::new(client, host, &declarations.identity.name, rules, policy);
    let caches = declarations.cache_plan.build();
    for cache in caches.iter().filter(|cache| cache.source.is_switchable) {
        if scope.unwatched.contains(&cache.kind().resource()) {
            cache.turn_off();
        }
    }
    let (cluster, sending_events) = Cluster::new(
        declarations.identity,
        declarations.environment,
        transport,
        caches,
        declarations.dialer,
    );

    // The harness has one Target at a time, and no Lease.
    let is_paced = !scope.restart_pacing.is_off() && (cluster.is_dry_run() || !cluster.is_on_demand());
    let pacer = Pacer::new(
        scope.restart_pacing,
        cluster.clone(),
        scope.shard.as_ref(),
        scope.share.is_some(),
    );
    let pacer = is_paced.then(|| Arc::new(pacer));
    let mut controllers = Vec::new();
    for (config, targets) in configs.into_iter().zip(&targets) {
        let assigner = Assigner {
            shard: scope.shard.clone().filter(|_| config.definition.origin.is_cluster()),
            share: scope.share.clone(),
        };
        let controller = Controller::new(config, &cluster, targets, assigner, pacer.clone())?;
        controllers.push(Arc::new(controller));
    }

    // The stores are opened first, because some of the tasks fill them.
    let selected = scope
        .selected_namespaces
        .map(|source| cluster.caches.get(&source).cloned())
        .transpose()?;
    let mut background = JoinSet::new();
    background.spawn(
        Namespaces {
            named: scope.namespaces,
            selected,
        }
        .watch(cluster.clone()),
    );
    background.spawn(sending_events.map(Ok));
    // A plan is made before the CRDs are upgraded.
    if !cluster.is_on_demand() {
        background.spawn(crd_check::start(declarations.crds, &cluster, &controllers).map(Ok));
    }
    declarations.caches.set(cluster.caches.clone());
    if !cluster.is_dry_run() || controllers.iter().any(|controller| controller.allows_plan) {
        declarations.tasks.append(&mut declarations.outside_tasks);
    }
    for task in declarations.tasks {
        background.spawn(task);
    }
    Ok(Assembly {
        cluster,
        controllers,
        background,
    })
}

/// A shard caches only its own children. A named one also leaves out the controllers whose Targets have no labels.
fn narrow_to_shard(configs: &mut Vec<Config>, plan: &mut CachePlan, shard: &Shard) {
    let children = configs.iter().flat_map(|config| &config.definition.handles.children);
    for handle in children.filter(|handle| !handle.source.is_unsharded) {
        plan.narrow(&handle.source, shard.selector());
    }
    if shard.name.is_some() {
        configs.retain(|config| config.definition.origin.is_cluster());
    }
}

/// Has the caches of Targets and children keep only those in this replica's slots.
fn filter_by_slot(configs: &[Config], targets: &[Arc<Source>], declarations: &mut Declarations, share: &Share) {
    let slot_filter = |children_label| SlotFilter {
        slots: share.cached(),
        children_label,
    };
    for source in targets.iter().filter(|source| source.has_slot_filter) {
        declarations.cache_plan.filter_by_slot(source, slot_filter(None));
    }
    let children = configs.iter().flat_map(|config| &config.definition.handles.children);
    for handle in children.filter(|handle| !handle.source.is_unsharded) {
        let label = declarations.identity.slot_label.clone();
        declarations
            .cache_plan
            .filter_by_slot(&handle.source, slot_filter(Some(label)));
    }
}

fn scoped_targets(config: &Config, scope: &Scope) -> Source {
    let mut source = config.targets.clone();
    if config.definition.origin.is_cluster() {
        source.selector.extend(scope.selector.clone());
        source.selector.extend(scope.shard.as_ref().map(Shard::selector));
        source.has_slot_filter = scope.share.is_some();
    }
    source
}

/// Completes when a task fails or panics, with the message.
pub(super) async fn first_failure(tasks: &mut JoinSet<Result<(), String>>) -> String {
    while let Some(ended) = tasks.join_next().await {
        match ended {
            Ok(Ok(())) => {}
            Ok(Err(failure)) => return failure,
            Err(panic) => return panic.to_string(),
        }
    }
    std::future::pending().await
}
