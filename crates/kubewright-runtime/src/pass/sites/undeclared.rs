//! The sites that another release had, and to which this build has no way.

use super::record::{NOTE_PREFIX, Record};
use crate::cluster::events::Severity;
use crate::model::{Estate, Heir, Meta};
use crate::pass::state::PassContext;

/// Says where children stay. It reads the annotations itself, since a build with no site may keep no notes.
pub(crate) fn report_undeclared(pass: &PassContext, meta: &Meta) {
    let (identity, definition) = (&pass.cluster().identity, pass.definition());
    let prefix = identity.note_annotation(NOTE_PREFIX);
    let is_ours =
        |name: &str| name == definition.name || definition.lineage.heir_of(name, &Estate::Locations) == Heir::Surely;
    let texts = meta.annotations.iter();
    let texts = texts.filter(|(name, _)| name.strip_prefix(&prefix).is_some_and(is_ours));
    let records = texts.filter_map(|(_, text)| serde_json::from_str::<Record>(text).ok());
    for location in records.flat_map(|record| record.locations) {
        if let Some(site) = location.site.as_ref().filter(|_| location.site_in(pass).is_none()) {
            let via = &location.via;
            let place =
                format!("at the site `{site}`, by way of {via}, as this build of the operator has no such site");
            report_left_behind(pass, &place);
        }
    }
}

/// Tells a person how to find the children that may be left. `where_and_why` goes on from "children may be left".
pub(super) fn report_left_behind(pass: &PassContext, where_and_why: &str) {
    let identity = &pass.cluster().identity;
    let note = format!(
        "children may be left {where_and_why}. They have the label {}={}, and name {} in the annotation {}",
        identity.label,
        identity.name,
        pass.key(),
        identity.owner_annotation
    );
    tracing::error!("{note}");
    pass.event(Severity::Warning, "ChildrenLeftBehind", &note);
}
