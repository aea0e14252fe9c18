//! The runtime's own writes to the Target, or to a Singleton's status object: its finalizers and its status.

use std::sync::atomic::Ordering;

use crate::cluster::{Live, Mutation, Write, WriteOptions, Writer};
use crate::model::{ApiError, KindInfo, Object, Result};
use crate::pass::state::PassContext;
use crate::pass::writes;

/// Whether the Target is still there. A new object of the same name is not the Target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    Present,
    Gone,
}

/// Whether a write is still made after the Target has become another replica's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AfterMove {
    /// That replica's passes take over.
    Stop,
    /// What is being written must not be lost.
    GoOn,
}

/// Sends what `decide` returns for the latest version, if it returns anything.
pub(crate) async fn write(
    pass: &PassContext,
    after_move: AfterMove,
    decide: impl FnMut(&Object) -> Option<Write> + Send,
) -> Result<Presence, ApiError> {
    let live = write_and_read(pass, after_move, decide).await?;
    Ok(live.map_or(Presence::Gone, |_| Presence::Present))
}

/// Like `write`, but it returns the Target as it then is.
pub(crate) async fn write_and_read(
    pass: &PassContext,
    after_move: AfterMove,
    decide: impl FnMut(&Object) -> Option<Write> + Send,
) -> Result<Live, ApiError> {
    let Some((cache, subject)) = pass.subject() else {
        return Ok(None);
    };
    if pass.deletion.target_is_gone.load(Ordering::Relaxed) {
        return Ok(None);
    }
    // A Target that is not in the cache may only have left the selector.
    let latest = cache.peek(&subject.key).unwrap_or_else(|| subject.clone());
    let mut mutation = WriteTarget {
        pass,
        kind: cache.kind(),
        subject: &subject,
        after_move,
        decide,
    };
    let write_options = WriteOptions {
        is_bookkeeping: true,
        ..writes::write_options(pass)
    };
    let live = Writer::new(pass.cluster(), cache.kind(), &subject.key, write_options)
        .mutate(&mut mutation, Some(latest))
        .await?
        .live;
    if live.as_ref().is_some_and(|live| live.uid == subject.uid) {
        return Ok(live);
    }
    pass.deletion.target_is_gone.store(true, Ordering::Relaxed);
    Ok(None)
}

struct WriteTarget<'a, F> {
    pass: &'a PassContext,
    kind: &'a KindInfo,
    subject: &'a Object,
    after_move: AfterMove,
    decide: F,
}

impl<F: FnMut(&Object) -> Option<Write> + Send> Mutation for WriteTarget<'_, F> {
    const VERB: &'static str = "patch";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let Some(live) = live.filter(|live| live.uid == self.subject.uid) else {
            return Ok(None);
        };
        if self.after_move == AfterMove::Stop {
            self.pass.assignment.require(live)?;
        }
        Ok((self.decide)(live))
    }

    /// A 404 means that the object has gone, or else that its kind has no status subresource.
    async fn recover(&mut self, refusal: ApiError, live: Live, writer: &mut Writer<'_>) -> Result<Live, ApiError> {
        if refusal.code() != Some(404) {
            return Err(refusal);
        }
        match writer.refresh(live.as_deref()).await? {
            Some(live) if live.uid == self.subject.uid => {
                let fix = "its CRD has no status subresource; apply the current one from `crds`";
                let message = format!("cannot write the status of {} {}: {fix}", self.kind, live.key);
                Err(ApiError::new(refusal.class, message))
            }
            gone_or_replaced => Ok(gone_or_replaced),
        }
    }
}
