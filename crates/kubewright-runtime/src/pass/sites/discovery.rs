//! Handles for kinds that are known only at run time. Each is watched from when it is first needed.

use std::sync::Arc;

use kube::core::GroupVersionKind;
use kubewright_internal::description::Rule;

use super::current::{namespace_in, require_current, wait_if_on_demand};
use super::record::{Location, Record, RecordedKind};
use crate::model::{ApiError, ErrorClass, KindInfo, Result, SiteName, Stage};
use crate::pass::children::prune;
use crate::pass::state::{ChildKind, Discovery, PassContext};
use crate::store::WatchRole;

/// A kind in a set.
#[derive(PartialEq)]
pub(crate) struct WantedKind {
    pub(crate) name: GroupVersionKind,
    /// Set if a CRD in the set defines it. The cluster may then not know it yet.
    pub(crate) definition: Option<KindInfo>,
}

fn discovery_at<'a>(pass: &'a PassContext, site: Option<&SiteName>) -> Option<&'a Discovery> {
    let mut discoveries = pass.definition().handles.discoveries.iter();
    discoveries.find(|discovery| discovery.site.as_ref() == site)
}

/// The handles for those of these kinds that the cluster serves. They are in the Target's record when this returns.
pub(crate) async fn handles(
    pass: &PassContext,
    site: Option<&SiteName>,
    wanted: &[WantedKind],
) -> Result<Vec<Arc<ChildKind>>> {
    let Some(discovery) = discovery_at(pass, site) else {
        return Ok(Vec::new());
    };
    let mut record = Record::of(pass)?;
    let mut handles = Vec::new();
    for WantedKind { name, definition } in wanted {
        let (kind, stage) = match definition {
            Some(kind) => (kind.clone(), Stage::Instances),
            None => match pass.cluster_at(site)?.discover(name).await? {
                Some(kind) => (kind.clone(), Stage::of(&kind)),
                None => continue,
            },
        };
        check(discovery, &kind)?;
        handles.push(open(discovery, pass, kind, stage)?);
        let name = name.clone();
        record.add_kind(site, RecordedKind { name, stage });
    }
    // A kind that cannot be listed stays out of the record, where it would hold up the Target's deletion.
    require_all_current(pass, &handles).await?;
    record.store(pass).await?;
    Ok(handles)
}

fn check(discovery: &Discovery, kind: &KindInfo) -> Result<(), ApiError> {
    let is_granted = |rule: &Rule| rule.covers("patch", &kind.api.group, &kind.api.plural);
    let fix = if !discovery.granted.iter().any(is_granted) {
        "the operator's author can grant it with the option `discover`"
    } else if !kind.namespaced && !discovery.rules.reaches_everywhere() {
        "it has no namespace, which needs the option `other_namespaces`"
    } else {
        return Ok(());
    };
    let message = format!("the set may not contain {}; {fix}", kind.resource());
    Err(ApiError::new(ErrorClass::Misuse, message))
}

/// Starts the kind's watch unless it runs, and lets this pass prune its objects.
fn open(discovery: &Discovery, pass: &PassContext, kind: KindInfo, stage: Stage) -> Result<Arc<ChildKind>, ApiError> {
    let cluster = pass.cluster_at(discovery.site.as_ref())?;
    let mut source = discovery
        .rules
        .source(&cluster.identity, kind.at(discovery.site.clone()));
    source.optional = true;
    source.is_unsharded = true;
    let cache = cluster.caches.find_or_add(source);
    let role = WatchRole::Children(pass.definition().manager_hash());
    cache.subscribe(pass.definition().id, role, pass.controller.waker.clone());
    if !cache.is_served() {
        cluster.forget_discovery(cache.kind());
    }
    let mut handles = pass.sites.discovered.lock();
    if let Some(known) = handles.iter().find(|it| Arc::ptr_eq(&it.source, &cache.source)) {
        return Ok(known.clone());
    }
    let handle = Arc::new(discovery.rules.handle(cache.source.clone(), stage));
    handles.push(handle.clone());
    Ok(handle)
}

async fn require_all_current(pass: &PassContext, handles: &[Arc<ChildKind>]) -> Result<()> {
    for handle in handles {
        let cache = pass.cache(&handle.source)?;
        if require_current(pass, cache).is_err() {
            pass.wake_when_synced(&handle.source, namespace_in(pass, cache));
            wait_if_on_demand(pass, || require_current(pass, cache)).await?;
        }
    }
    Ok(())
}

/// Opens the kinds that the Target has had in a location, so that their objects can be pruned.
pub(crate) async fn open_recorded(pass: &PassContext, location: &Location) -> Result<()> {
    let site = location.site_in(pass).map(|site| &site.pool.name);
    let Some(discovery) = discovery_at(pass, site) else {
        return Ok(());
    };
    let mut handles = Vec::new();
    for RecordedKind { name, stage } in &location.kinds {
        let is_it = |handle: &Arc<ChildKind>| handle.kind().site.as_ref() == site && is(handle, name);
        if pass.sites.discovered.lock().iter().any(is_it) {
            continue;
        }
        // Whoever can edit the Target can add a kind to its record.
        if let Some(kind) = pass.cluster_at(site)?.discover_any_version(name).await?
            && check(discovery, &kind).is_ok()
        {
            handles.push(open(discovery, pass, kind, *stage)?);
        }
    }
    require_all_current(pass, &handles).await
}

/// Takes the kinds out of a location's record that are not declared, and of which nothing is left to prune.
pub(crate) fn forget_unused(pass: &PassContext, location: &mut Location) {
    if location.kinds.is_empty() {
        return;
    }
    let site = location.site_in(pass).map(|site| &site.pool.name);
    if discovery_at(pass, site).is_none() {
        return;
    }
    let declared = pass.ledger.children().into_iter().map(|child| child.handle);
    let left = prune::disposable_children(pass, |_, _| true).into_iter();
    let mut used: Vec<Arc<ChildKind>> = declared.chain(left.map(|(handle, _)| handle)).collect();
    used.retain(|handle| handle.kind().site.as_ref() == site);
    location
        .kinds
        .retain(|kind| used.iter().any(|handle| is(handle, &kind.name)));
}

fn is(handle: &ChildKind, name: &GroupVersionKind) -> bool {
    handle.kind().is(&name.group, &name.kind)
}
