//! How ready a pass's children are, and what keeps us from knowing.

use std::sync::Arc;
use std::time::Duration;

use super::ownership;
use crate::model::{ApiError, ErrorClass, Object, Readiness, StatusSchema};
use crate::pass::decide::steps::Declarer;
use crate::pass::state::{ChildKind, DeclaredChild, PassContext};

/// The API server publishes a new CRD's schema about a second after it serves the kind. This is how often it is asked, and
/// how long it is left alone in between.
const SCHEMA_ATTEMPTS: (usize, Duration) = (6, Duration::from_millis(500));

/// What is known so far of the status of a handle's kind.
pub(crate) fn schema(pass: &PassContext, handle: &ChildKind) -> StatusSchema {
    let known = |cluster: &Arc<_>| handle.status_schema(cluster);
    pass.cluster_of(handle.kind()).map_or(StatusSchema::Unknown, known)
}

/// Reads the schemas that the Target's present children need, since the author's code may ask about those without waiting.
pub(crate) async fn prepare(pass: &PassContext) {
    for handle in pass
        .definition()
        .handles
        .children
        .iter()
        .filter(|it| it.needs_a_schema())
    {
        if ownership::candidates(pass, handle).is_ok_and(|children| !children.is_empty()) {
            // If this fails for a child that is then declared, `learn_schema` says so.
            let _ = Box::pin(pass.cluster().learn_status_schema(handle.kind())).await;
        }
    }
}

/// Reads the schema that `child` is judged by. If it cannot be judged without, the pass fails, and so is tried again.
pub(crate) async fn learn_schema(pass: &PassContext, handle: &ChildKind, child: &Object) {
    let kind = handle.kind();
    let Ok(cluster) = pass.cluster_of(kind) else { return };
    let (mut attempts, pause) = SCHEMA_ATTEMPTS;
    while let Err(error) = cluster.learn_status_schema(kind).await {
        let is_needed =
            handle.readiness_of(child, StatusSchema::NoStatus) != handle.readiness_of(child, schema(pass, handle));
        // Neither a plan nor the harness has a cluster in which the schema is about to appear.
        if !is_needed || cluster.is_on_demand() {
            return;
        }
        attempts -= 1;
        if attempts == 0 || pass.ledger.has_failures() {
            let fix = "the operator's author can say when it is ready with the option `ready_when`";
            let remark = format!("it is not known whether its kind has a status: {error}; {fix}");
            return pass
                .ledger
                .fail(ApiError::new(ErrorClass::Unwatched, handle.name_with(child, &remark)));
        }
        tokio::time::sleep(pause).await;
    }
}

/// Fails the pass for each declared child that we cannot follow. Nothing would wake the Target for such a child, so it is the
/// retries that notice when this ends.
pub(crate) async fn require_watched(pass: &PassContext) {
    for DeclaredChild {
        handle,
        object,
        kept_as_retained,
        ..
    } in pass.ledger.children()
    {
        let Some(child) = object else { continue };
        if kept_as_retained.is_some() && handle.needs_a_schema() {
            Box::pin(learn_schema(pass, &handle, &child)).await;
        }
        // A write that was held back may be the one that puts the mark back.
        if let Some(mark) = ownership::dropped_mark(pass, &handle, &child)
            && pass.postponed.lock().is_none()
        {
            let remark = format!(
                "{mark} is removed as it is written, so the operator cannot see its changes; \
                 exempt that from the mutating webhook or admission policy that removes it"
            );
            pass.ledger
                .fail(ApiError::new(ErrorClass::Unwatched, handle.name_with(&child, &remark)));
        }
    }
}

/// The worst readiness among the children of one declarer.
pub(crate) fn worst(pass: &PassContext, declarer: &Declarer) -> Readiness {
    let mut worst = Readiness::Ready;
    for DeclaredChild { handle, object, .. } in pass.ledger.children().iter().filter(|it| it.declarer == *declarer) {
        let Some(child) = object else { continue };
        let named = |why: String| handle.name_with(child, &why);
        match handle.readiness_of(child, schema(pass, handle)) {
            Readiness::Failed(why) => return Readiness::Failed(named(why)),
            Readiness::Progressing(why) if worst == Readiness::Ready => worst = Readiness::Progressing(named(why)),
            Readiness::Progressing(_) | Readiness::Ready => {}
        }
    }
    worst
}
