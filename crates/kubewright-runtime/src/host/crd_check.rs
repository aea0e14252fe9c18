//! Compares this build's kinds with the cluster's CRDs: at the start, after a write was dropped, and until they agree.
//!
//! It reads OpenAPI, which needs no rights and no webhook, so an operator that is not ready still sees the repair.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kube::core::GroupVersionKind;
use tokio::time::{sleep, timeout};

use crate::cluster::{Cluster, CrdProblems};
use crate::controller::Controller;
use crate::model::crd_fields::{self, Expected, OwnSchema};
use crate::model::{ApiError, Cause, ErrorClass, qualify};

/// OpenAPI follows a CRD within a second or two. So the first finding is believed only after this many looks.
const FIRST_LOOKS: u32 = 8;
const BETWEEN_FIRST_LOOKS: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_secs(3);
/// The pause where a cluster does not give its OpenAPI.
const RETRY: Duration = Duration::from_secs(60);
const PATIENCE: Duration = Duration::from_secs(10);

/// No pass starts until the returned task has made its first comparison.
pub(super) fn start(
    mut expected: Vec<Expected>,
    cluster: &Arc<Cluster>,
    controllers: &[Arc<Controller>],
) -> impl Future<Output = ()> + use<> {
    for status in controllers.iter().filter_map(|it| status_of(it)) {
        if !expected.iter().any(|it| it.version == status.version) {
            expected.push(status);
        }
    }
    cluster.crds.replace(None);
    let check = CrdCheck {
        expected,
        cluster: cluster.clone(),
        controllers: controllers.to_vec(),
        outdated: BTreeSet::new(),
    };
    check.run()
}

fn status_of(controller: &Controller) -> Option<Expected> {
    let definition = &controller.context.definition;
    let kind = definition
        .origin
        .status_object()
        .map_or(controller.kind(), |it| &it.source.kind);
    let shape = definition
        .handles
        .status_shape
        .clone()
        .filter(|_| !kind.is_built_in())?;
    Some(Expected {
        version: kind.api.clone(),
        fields: OwnSchema::Status(shape),
    })
}

struct CrdCheck {
    expected: Vec<Expected>,
    cluster: Arc<Cluster>,
    controllers: Vec<Arc<Controller>>,
    /// The kinds that have been seen to lack fields since the caches were listed.
    outdated: BTreeSet<Arc<str>>,
}

#[derive(Default)]
struct Comparison {
    problems: CrdProblems,
    /// Why some version was left out.
    gap: Option<ApiError>,
}

impl CrdCheck {
    async fn run(mut self) {
        let mut found = self.first_comparison().await;
        if let Some(gap) = &found.gap {
            tracing::warn!("cannot tell yet whether the CRDs are as new as this operator: {gap}");
        }
        loop {
            let is_outdated = !found.problems.is_empty();
            let has_a_gap = found.gap.is_some();
            self.publish(found.problems);
            if is_outdated {
                sleep(POLL).await;
            } else {
                tokio::select! {
                    () = sleep(RETRY), if has_a_gap => {}
                    () = self.cluster.crds.doubted() => sleep(POLL).await,
                }
            }
            found = self.compare().await;
            // An answer that did not come has mended nothing.
            while is_outdated && found.gap.as_ref().is_some_and(|gap| gap.code() != Some(404)) {
                sleep(POLL).await;
                found = self.compare().await;
            }
        }
    }

    async fn first_comparison(&mut self) -> Comparison {
        let mut looks = 0;
        loop {
            let found = self.compare().await;
            let class = found.gap.as_ref().map(|gap| gap.class);
            // No pass could run meanwhile.
            if class == Some(ErrorClass::Unreachable) {
                sleep(Duration::from_secs(1)).await;
                continue;
            }
            looks += 1;
            if (class.is_none() && found.problems.is_empty())
                || class == Some(ErrorClass::Unanswered)
                || looks == FIRST_LOOKS
            {
                return found;
            }
            sleep(BETWEEN_FIRST_LOOKS).await;
        }
    }

    /// It reads one document for each version of a group.
    async fn compare(&mut self) -> Comparison {
        let mut by_version = BTreeMap::<&str, Vec<&Expected>>::new();
        for expected in &self.expected {
            by_version
                .entry(&expected.version.api_version)
                .or_default()
                .push(expected);
        }
        let mut found = Comparison::default();
        for kinds in by_version.values() {
            let late = |_| Err(ApiError::new(ErrorClass::Unanswered, "OpenAPI was not sent in time"));
            let compared = timeout(PATIENCE, self.compare_version(kinds, &mut found.problems)).await;
            found.gap = found.gap.or(compared.unwrap_or_else(late).err());
        }
        self.outdated.extend(found.problems.keys().cloned());
        found
    }

    /// A version that is not served is no finding: after a rollback, the CRD may have dropped it.
    async fn compare_version(&self, kinds: &[&Expected], problems: &mut CrdProblems) -> Result<(), ApiError> {
        let shapes = self.cluster.shapes(&kinds[0].version).await?;
        let mut result = Ok(());
        for expected in kinds {
            let version = &expected.version;
            let Some(served) = shapes.get(&version.kind) else {
                let kind = GroupVersionKind::gvk(&version.group, &version.version, &version.kind);
                if self.cluster.discover(&kind).await?.is_some() {
                    let message = format!("OpenAPI does not describe {} in {}", version.kind, version.api_version);
                    result = Err(ApiError::new(ErrorClass::Refused(404), message));
                }
                continue;
            };
            let missing = expected.missing_from(served);
            if !missing.is_empty() {
                let problem = problems.entry(qualify(&version.kind, &version.group).into());
                problem.or_insert_with(|| crd_fields::outdated(version, &missing).to_string());
            }
        }
        result
    }

    fn publish(&mut self, problems: CrdProblems) {
        // A watch that is open goes on pruning by the older schema for some seconds.
        let mended = BTreeSet::from_iter(self.outdated.extract_if(.., |kind| !problems.contains_key(kind)));
        if !mended.is_empty() {
            self.cluster.relist(|kind| mended.contains(&kind.qualified));
        }
        let earlier = self.cluster.crds.replace(Some(problems.clone()));
        if earlier.as_ref().map_or(problems.is_empty(), |it| *it == problems) {
            return;
        }
        for problem in problems.values() {
            tracing::error!("{problem}. No object of that kind is reconciled until then");
        }
        if problems.is_empty() {
            tracing::info!("the CRDs are now as new as this operator");
        }
        for controller in self.controllers.iter().filter(|_| earlier.is_some()) {
            for key in controller.context.known_targets() {
                controller.queue.wake(&key, Cause::Start);
            }
        }
    }
}
