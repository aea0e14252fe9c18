use serde_json::{Value, json};

use crate::cluster::{Live, Mutation, Write, Writer};
use crate::model::{ApiError, KindInfo, Object, Owner, Result};

/// Sets labels on a child, for as long as it is `owner`'s and `is_wanted` holds for it. A null removes a label.
pub(crate) struct Relabel<'a, F> {
    pub(crate) owner: Owner<'a>,
    pub(crate) kind: &'a KindInfo,
    pub(crate) labels: Value,
    pub(crate) is_wanted: F,
}

impl<F: Fn(&Object) -> bool + Send> Mutation for Relabel<'_, F> {
    const VERB: &'static str = "relabel";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let is_owners = |child: &Object| self.owner.ownership(self.kind, child, &child.meta()).is_certain();
        let is_needed = live.is_some_and(|child| (self.is_wanted)(child) && is_owners(child));
        Ok(is_needed.then(|| Write::Patch(json!({"metadata": {"labels": self.labels}}))))
    }

    async fn recover(&mut self, refusal: ApiError, live: Live, writer: &mut Writer<'_>) -> Result<Live, ApiError> {
        if refusal.code() == Some(404) {
            writer.refresh(live.as_deref()).await
        } else {
            Err(refusal)
        }
    }
}
