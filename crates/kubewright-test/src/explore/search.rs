//! Many histories at once, and the shrinking of one that fails.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::ApiResource;
use kube::{Api, Client};
use kubewright_install::explore as variables;
use serde_json::{Value, json};

use super::config::Config;
use super::history::{self, Failure, Script, Survey};
use super::id::{Id, meta};
use super::ownership::Ownership;
use super::rules::Violation;
use super::runner::{Fixture, Inputs};
use super::scope::{ObservedKind, Scope, name_of};
use super::step::Step;
use super::view::View;
use super::{releases, report};
use crate::installed::{Build, InstalledOperator};
use crate::progress::{self, Progress};
use crate::proxy::Proxy;
use crate::{Result, eventually, logging};
use kubewright_internal::rollouts;
use kubewright_plane::objects;

/// A history spends much of its time waiting, so there are more at once than cores.
const CONCURRENT_HISTORIES: u64 = 12;
/// How often a history is replayed before it counts as one that depends on timing.
const REPLAYS: usize = 3;

pub(super) async fn run(config: &Config) -> Result<()> {
    let _silence = tracing::subscriber::set_default(tracing::subscriber::NoSubscriber::new());
    let (seeds, duration) = seeds_and_duration(config)?;
    let mut fixture = prepare(config).await?;
    let mut views = open_scopes(
        &mut fixture,
        CONCURRENT_HISTORIES.min(seeds.end.saturating_sub(seeds.start)),
    )
    .await?;

    let started = Instant::now();
    let progress = Progress::new();
    let seeds = RefCell::new(seeds);
    let passed = Cell::new(0);
    let failed = RefCell::new(None);
    let work = async |view: &mut View| {
        while failed.borrow().is_none() && started.elapsed() < duration {
            let Some(seed) = seeds.borrow_mut().next() else { break };
            let result = history::run(&fixture, view, Script::Seed(seed)).await;
            match result.with_context(|| format!("cannot play the history of seed {seed}"))? {
                Some(failure) => drop(failed.borrow_mut().get_or_insert((seed, failure))),
                None => passed.set(passed.get() + 1),
            }
            progress.tick(format_args!("{} histories have passed", passed.get()));
        }
        anyhow::Ok(())
    };
    let worked = try_join_all(views.iter_mut().map(work)).await;
    if let (Err(error), Some((seed, failure))) = (&worked, &*failed.borrow()) {
        bail!(report::describe(*seed, failure, Err(anyhow!("{error:#}"))));
    }
    worked?;
    let passed = passed.get();
    let seconds = started.elapsed().as_secs();
    progress::show(format_args!(
        "{passed} histories of {} steps passed in {seconds} s",
        config.steps
    ));
    if let Some(path) = std::env::var_os(variables::COUNTS) {
        writeln!(std::fs::File::options().append(true).open(path)?, "{passed}")?;
    }

    let Some((seed, mut failure)) = failed.take() else {
        return Ok(());
    };
    progress::show(format_args!("shrinking seed {seed}, which {}", failure.violation));
    // A watch that nobody reads would fall behind.
    views.truncate(1);
    let shrinking = shrink(&fixture, &mut views[0], &mut failure).await;
    Err(anyhow!(report::describe(seed, &failure, shrinking)))
}

pub(super) async fn replay(config: &Config, steps: &[Step]) -> Result<()> {
    logging::to_test_output();
    let mut fixture = prepare(config).await?;
    let mut views = open_scopes(&mut fixture, 1).await?;
    match history::run(&fixture, &mut views[0], Script::Replay(steps)).await? {
        Some(failure) => bail!("the history {}", failure.violation),
        None => Ok(()),
    }
}

/// The seeds, and for how long new ones are started. `cargo xtask explore` sets both.
fn seeds_and_duration(config: &Config) -> Result<(Range<u64>, Duration)> {
    let number = |name: &str| {
        let parsed = std::env::var(name).ok().map(|text| text.parse::<u64>());
        parsed
            .transpose()
            .with_context(|| format!("{name} must be a whole number"))
    };
    let (seeds, duration) = match (number(variables::SEED)?, number(variables::SECONDS)?) {
        (Some(first), Some(seconds)) => (first..u64::MAX, Duration::from_secs(seconds)),
        _ => (config.seeds.clone(), Duration::MAX),
    };
    ensure!(
        !seeds.is_empty(),
        "the seeds {seeds:?} are none; give a range that ends above its start"
    );
    Ok((seeds, duration))
}

/// Installs the operator, and finds out which kinds matter.
async fn prepare(config: &Config) -> Result<Fixture<'_>> {
    let cluster = &config.options.cluster;
    let plane = cluster.connection.plane()?;
    ensure!(
        plane.has_controller_manager(),
        "exploring needs garbage collection; name a kube-controller-manager in KUBEWRIGHT_KUBE_CONTROLLER_MANAGER, or \
         ask `Cluster::skips_without_controllers` first"
    );
    let has_real_rollouts = plane.stand_ins.simulates_pods();
    if !has_real_rollouts {
        plane.disable_controllers(&rollouts::CONTROLLERS);
        plane.restart_controller_manager()?;
    }
    let installed = InstalledOperator::install(&config.options).await?;

    let (mut kinds, mut samples, mut order) = (Vec::new(), Inputs::new(), Vec::new());
    for text in &config.samples {
        for sample in objects::parse(text).context("cannot read a sample")? {
            let (api, namespaced) = objects::kind_of(&cluster.client(), &sample).await?;
            ensure!(
                !meta(&sample, "name").is_empty(),
                "the sample {} needs a metadata.name",
                api.kind
            );
            let namespace = sample["metadata"]["namespace"].as_str().filter(|_| namespaced);
            add_kind(&mut kinds, api.clone(), namespaced);
            let id = Id::new(name_of(&kinds, &api), namespace, meta(&sample, "name"));
            ensure!(
                samples.insert(id.clone(), sample).is_none(),
                "there are two samples of {id}; leave one out"
            );
            order.push(id);
        }
    }
    let mut target_kinds = Vec::new();
    for build in installed.builds().iter().rev() {
        target_kinds.extend(add_cached_kinds(config, &installed, *build, &mut kinds).await?);
    }
    // These hold data, whether the operator watches them or not.
    add_kind(&mut kinds, ApiResource::erase::<PersistentVolumeClaim>(&()), true);
    add_kind(&mut kinds, ApiResource::erase::<Secret>(&()), true);
    add_kind(&mut kinds, ApiResource::erase::<Job>(&()), true);
    if has_real_rollouts {
        add_kind(&mut kinds, ApiResource::erase::<Pod>(&()), true);
    }
    let is_a_target = |id: &&Id| target_kinds.iter().any(|kind| name_of(&kinds, kind) == id.kind_name());
    let targets = samples.keys().filter(is_a_target).cloned().collect();
    let earlier = installed.earlier.as_ref().unwrap_or(&installed.description);
    Ok(Fixture {
        config,
        newer_kinds: releases::newer_kinds(earlier, &installed.description),
        ownership: Ownership::new(&installed.description.name, &installed.description.domain),
        installed,
        schemas: crd_schemas(&cluster.client(), &kinds).await?,
        order,
        kinds,
        targets,
        samples,
        has_real_rollouts,
        generated: Default::default(),
    })
}

async fn crd_schemas(client: &Client, kinds: &[ObservedKind]) -> Result<BTreeMap<String, Value>> {
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let mut schemas = BTreeMap::new();
    for ObservedKind { name, api, .. } in kinds.iter().filter(|kind| !kind.api.group.is_empty()) {
        let crd = crds.get_opt(&format!("{}.{}", api.plural, api.group)).await?;
        let mut versions = crd.iter().flat_map(|crd| &crd.spec.versions);
        if let Some(version) = versions.find(|version| version.name == api.version) {
            let schema = json!(version.schema)["openAPIV3Schema"].clone();
            schemas.insert(name.clone(), schema);
        }
    }
    Ok(schemas)
}

/// Asks a standby what it watches, since that writes nothing. Returns the kinds of its Targets.
async fn add_cached_kinds(
    config: &Config,
    installed: &InstalledOperator<'_>,
    build: Build,
    kinds: &mut Vec<ObservedKind>,
) -> Result<Vec<ApiResource>> {
    let mut standby = installed.start(
        build,
        &Proxy::new("none"),
        config.options.cluster.clock(),
        crate::installed::standby_flags(),
    );
    let probe = standby.probe.clone();
    let caches = tokio::select! {
        unexpected_exit = standby.unexpected_exit() => return Err(unexpected_exit),
        caches = eventually(async || probe.caches().context("the operator's caches do not sync")) => caches?,
    };
    for cache in caches {
        add_kind(kinds, cache.kind, cache.namespaced);
    }
    Ok(probe.target_kinds())
}

fn add_kind(kinds: &mut Vec<ObservedKind>, api: ApiResource, namespaced: bool) {
    if !name_of(kinds, &api).is_empty() {
        return;
    }
    let name = match kinds.iter().any(|known| known.name == api.kind) {
        true => format!("{}.{}", api.kind, api.group),
        false => api.kind.clone(),
    };
    kinds.push(ObservedKind { name, api, namespaced });
}

/// As many scopes as are wanted, or a single one that is the whole cluster.
async fn open_scopes(fixture: &mut Fixture<'_>, wanted: u64) -> Result<Vec<View>> {
    let cluster = &fixture.config.options.cluster;
    let open = async |kinds: &[ObservedKind], is_cluster_wide| {
        View::open(Scope::new(cluster, kinds, is_cluster_wide).await?).await
    };
    loop {
        let mut cluster_wide = open(&fixture.kinds, true).await?;
        let survey = history::survey(fixture, &mut cluster_wide).await;
        let survey = survey.map_err(|error| match error.downcast::<Violation>() {
            Ok(violation) => anyhow!("installing the samples alone {violation}"),
            Err(error) => error,
        })?;
        match survey {
            Survey::MoreKinds(caches) => {
                // Until the garbage collector knows a new kind, an orphan deletion does not spare its objects.
                cluster.connection.plane()?.restart_controller_manager()?;
                for cache in caches {
                    add_kind(&mut fixture.kinds, cache.kind, cache.namespaced);
                }
            }
            Survey::Complete {
                is_in_sandbox,
                generated,
            } => {
                fixture.generated = generated;
                if !is_in_sandbox || fixture.config.options.serial {
                    return Ok(vec![cluster_wide]);
                }
                return try_join_all((0..wanted).map(|_| open(&fixture.kinds, false))).await;
            }
        }
    }
}

/// Leaves out each step, and each rush, that the same rule is broken without. Returns whether it is broken again
/// at all.
async fn shrink(fixture: &Fixture<'_>, view: &mut View, failure: &mut Failure) -> Result<bool> {
    let rule = failure.violation.rule.clone();
    let mut fails = async |steps: &[Step]| {
        let again = history::run(fixture, view, Script::Trial(steps)).await?;
        anyhow::Ok(again.filter(|again| again.violation.rule == rule))
    };
    let mut replays = 0;
    while fails(&failure.steps).await?.is_none() {
        replays += 1;
        if replays == REPLAYS {
            return Ok(false);
        }
    }
    loop {
        let before = failure.steps.clone();
        for at in (0..before.len()).rev() {
            let Some(step) = failure.steps.get(at).cloned() else {
                continue;
            };
            let mut without = failure.steps.clone();
            without.remove(at);
            let mut calmer = failure.steps.clone();
            calmer[at].rush = false;
            if let Some(smaller) = fails(&without).await? {
                *failure = smaller;
            } else if step.rush
                && let Some(simpler) = fails(&calmer).await?
            {
                *failure = simpler;
            }
        }
        if failure.steps == before {
            return Ok(true);
        }
    }
}
