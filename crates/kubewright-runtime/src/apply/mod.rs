//! Writing children: never over a stranger's object, and never without a change.

pub(crate) mod desired;
pub(crate) mod fields;
mod noop;
pub(crate) mod ownership;
mod quantity;

use std::sync::Arc;

use kube::core::ObjectMeta;
use serde_json::json;

use self::desired::Desired;
use self::ownership::Claim;
use crate::cache::{Cache, Object, Query};
use crate::controller::pass::PassState;
use crate::error::{ApiError, Class};
use crate::key::Key;
use crate::readiness::Readiness;

/// How often a write is decided again after a clash, before the pass gives up and backs off.
pub(crate) const ATTEMPTS: usize = 5;

type ReadinessRule = dyn Fn(&Object) -> Readiness + Send + Sync;

/// One `Owned` handle, without its Rust type.
pub(crate) struct Children {
    pub(crate) cache: Arc<Cache>,
    pub(crate) retain: bool,
    pub(crate) adopt: bool,
    pub(crate) recreate: bool,
    pub(crate) other_namespaces: bool,
    pub(crate) readiness: Option<Box<ReadinessRule>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Apply,
    CreateOnce,
}

impl Children {
    /// The child of this name, if applying the value whose hash is `given` is already known to change nothing. This
    /// spares most applies from building a body and reading the child.
    pub(crate) fn settled(&self, pass: &PassState, metadata: &ObjectMeta, given: u64) -> Option<Arc<Object>> {
        let namespace =
            metadata.namespace.as_deref().or(pass.me.key.namespace()).filter(|_| self.cache.kind().namespaced);
        let live = self.cache.peek(&Key::new(namespace, metadata.name.as_deref()?))?;
        noop::is_settled(&live, given).then_some(live).inspect(|_| _ = pass.controller.stats.applies_skipped.inc())
    }

    pub(crate) async fn apply(
        &self,
        pass: &PassState,
        mut desired: Desired,
        mode: Mode,
    ) -> Result<Arc<Object>, ApiError> {
        let (kind, key) = (self.cache.kind(), desired.key.clone());
        let objects = pass.objects(kind);
        let mut live = self.cache.read(&Query::Object(key.clone()), None)?.pop();
        for _ in 0..ATTEMPTS {
            if let Some(live) = &live
                && self.needs_no_apply(pass, &desired, live, mode).await?
            {
                return Ok(live.clone());
            }
            let (hash, given, dry_run) = (desired.hash, desired.given, pass.core.stack.is_dry_run());
            let remember = |stored: &Object| noop::settle(stored, hash, given);
            let body = desired.guarded_by(live.as_deref());
            let result = objects.apply(&key, live.as_deref(), body, true, remember).await;
            desired.unguard();
            live = match (result, live) {
                (Ok(stored), _) => {
                    tracing::debug!(child = %key, "applied {kind}");
                    return Ok(stored);
                }
                (Err(error), live) if error.is_clash() => objects.refresh(&key, live.as_deref()).await?,
                (Err(error), Some(live)) if error.class == Class::Immutable && self.recreate => {
                    tracing::info!(child = %key, "recreating {kind}: {error}");
                    let left = self.delete(pass, live).await?;
                    if dry_run {
                        return objects.assume_created(&key, &desired.body);
                    }
                    left
                }
                // Its namespace may be one that the plan would create.
                (Err(error), None)
                    if dry_run && error.code() == Some(404) && error.to_string().contains("namespaces \"") =>
                {
                    return objects.assume_created(&key, &desired.body);
                }
                (Err(error), _) => return Err(error),
            };
        }
        Err(ApiError::new(Class::Refused(409), format!("cannot apply {kind} {key}: others keep changing it")))
    }

    /// Fails if `live` is not ours to write.
    async fn needs_no_apply(
        &self,
        pass: &PassState,
        desired: &Desired,
        live: &Object,
        mode: Mode,
    ) -> Result<bool, ApiError> {
        let (kind, identity, meta) = (self.cache.kind(), &pass.core.identity, live.meta());
        match ownership::claim(pass.owner(), live, &meta, identity) {
            Claim::Ours { .. } => {}
            Claim::Unclaimed if self.adopt && mode == Mode::Apply => return Ok(live.terminating),
            claim => {
                // If it has our label, its removal will be seen at once.
                pass.read(&self.cache, Query::Object(live.key.clone()))?;
                let message = format!("{kind} {} already exists and {claim}; delete it, or use another name", live.key);
                return Err(ApiError::new(Class::Stranger, message));
            }
        }
        let strayed = pass.handover().filter(|_| !pass.is_in_shard(live));
        if let Some(handover) = &strayed {
            Box::pin(handover.confirm(&pass.target)).await?;
        }
        if strayed.is_some() || (mode == Mode::CreateOnce && meta.labels.get(&identity.label) != Some(&identity.name)) {
            // An apply could not remove a shard label that it did not set.
            let mut labels = json!({&identity.label: identity.name});
            pass.controller.shard.iter().for_each(|shard| labels[&shard.label] = json!(shard.name));
            pass.objects(kind).merge(live, false, json!({"metadata": {"labels": labels}})).await?;
        }
        // The end of a deletion wakes the owner, which then creates the child again.
        if mode == Mode::CreateOnce || live.terminating {
            return Ok(true);
        }
        let unchanged = noop::changes_nothing(desired, live, &pass.controller.manager);
        if unchanged {
            pass.controller.stats.applies_skipped.inc();
        }
        Ok(unchanged)
    }

    /// Deletes a child unless it stops being ours first. Returns what is still there.
    pub(crate) async fn delete(&self, pass: &PassState, child: Arc<Object>) -> Result<Option<Arc<Object>>, ApiError> {
        let (kind, key) = (self.cache.kind(), child.key.clone());
        let objects = pass.objects(kind);
        let mut live = Some(child);
        for _ in 0..ATTEMPTS {
            let is_ours = |child: &&Arc<Object>| pass.claim(child).is_ours() && pass.is_in_shard(child);
            let Some(child) = live.as_ref().filter(|child| !child.terminating).filter(is_ours) else {
                return Ok(live);
            };
            // If the Target has moved, the pass may have missed the children that moved before this one.
            if let Some(handover) = pass.handover() {
                Box::pin(handover.confirm(&pass.target)).await?;
            }
            match objects.delete(child).await {
                Err(error) if error.is_clash() => live = objects.refresh(&key, Some(child)).await?,
                result => return result.inspect(|_| tracing::info!(child = %key, "deleted {kind}")),
            }
        }
        Err(ApiError::new(Class::Refused(409), format!("cannot delete {kind} {key}: others keep changing it")))
    }
}
