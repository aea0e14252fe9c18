//! When the children at a site that is out of reach are no longer waited for.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use crate::model::{ApiError, Result};
use crate::pass::state::{PassContext, SiteConfig};
use crate::pass::target::deletion;

/// A namespace's deletion takes the credentials away for good, so it is held up only for this long.
const IN_AN_ENDING_NAMESPACE: Duration = Duration::from_secs(600);

fn annotation(pass: &PassContext) -> String {
    format!("{}/abandon-sites", pass.cluster().identity.domain)
}

/// `left_at` is when the Target moved on from the site. It is `None` if the Target is being deleted.
pub(crate) async fn is_due(
    pass: &PassContext,
    site: &SiteConfig,
    left_at: Option<Timestamp>,
) -> Result<bool, ApiError> {
    let meta = pass.target.meta();
    let Some(since) = left_at.or(meta.deletion_timestamp.as_ref().map(|time| time.0)) else {
        return Ok(false);
    };
    let named = meta.annotations.get(&annotation(pass));
    let is_asked_for = named.is_some_and(|sites| sites.split(',').any(|name| name.trim() == &*site.pool.name.name));
    let waited = Duration::try_from(pass.cluster().environment.clock.now().duration_since(since));
    let is_overdue = site
        .patience
        .zip(waited.ok())
        .is_some_and(|(limit, waited)| waited >= limit);
    Ok(is_asked_for || is_overdue || deletion::holds_up_its_namespace(pass, &meta, IN_AN_ENDING_NAMESPACE).await?)
}

/// What a person can do about a site that will not come back.
pub(crate) fn advice(pass: &PassContext, site: &SiteConfig) -> String {
    let command = pass.controller.kind().annotate_command(pass.key());
    let (annotation, name) = (annotation(pass), &site.pool.name.name);
    format!("To give up its children there, run `{command} --overwrite {annotation}={name}`")
}
