//! A Target's notes: annotations that change only from the value that the pass has seen, and that have a backup.
//!
//! A Target that no cluster stores has only the backup.

use serde_json::json;

use super::note_backup::Backup;
use super::patch::{AfterMove, Presence};
use super::{confirm, patch};
use crate::cluster::Write;
use crate::model::{ApiError, ErrorClass, Estate, Heir, Object, Result};
use crate::pass::decide::note_set::{Addressee, NoteSet};
use crate::pass::state::{PassContext, PassNotes};

/// A change that is made only if the note is still as it was seen.
struct Swap<'a> {
    name: &'a str,
    seen: Option<&'a str>,
    value: Option<&'a str>,
}

/// Finds out what the notes are. It comes before anything that reads one.
pub(crate) async fn load(pass: &PassContext) -> Result<(), ApiError> {
    let Some(backup) = Backup::of(pass) else { return Ok(()) };
    let meta = pass.target.meta();
    let annotated = NoteSet::read(&meta, &pass.cluster().identity);
    if let Addressee::Namesake(original) = annotated.addressee(pass.key(), &meta) {
        let has_gone = pass.controller.has_gone(&original).await?;
        pass.notes.lock().are_inherited = has_gone;
    }
    let known = current(pass, &pass.target, backup.read()?.as_ref());
    pass.notes.lock().known = Some(known);
    Ok(())
}

/// The notes that count, for this version of the Target.
fn current(pass: &PassContext, target: &Object, backup: Option<&NoteSet>) -> NoteSet {
    let meta = target.meta();
    let annotated = NoteSet::read(&meta, &pass.cluster().identity);
    let own = match annotated.addressee(pass.key(), &meta) {
        Addressee::ThisTarget => annotated,
        Addressee::Namesake(_) if pass.notes.lock().are_inherited => annotated,
        Addressee::Namesake(_) | Addressee::Another => NoteSet::default(),
    };
    own.or_newer(backup)
}

pub(crate) fn get(pass: &PassContext, name: &str) -> Option<String> {
    pass.notes.lock().known.as_ref()?.get(name).map(str::to_owned)
}

pub(crate) fn is_retired(pass: &PassContext, name: &str) -> bool {
    pass.notes.lock().known.as_ref().is_some_and(|it| it.is_retired(name))
}

pub(crate) fn names_with(pass: &PassContext, prefix: &str) -> Vec<String> {
    let notes = pass.notes.lock();
    let names = notes.known.iter().flat_map(NoteSet::names);
    names
        .filter(|name| name.starts_with(prefix))
        .map(str::to_owned)
        .collect()
}

/// Like `get`. The note is retired by the first complete pass that does not declare it.
pub(crate) fn declare(pass: &PassContext, name: &str) -> Option<String> {
    pass.notes.lock().changes.declared.insert(name.to_owned());
    get(pass, name)
}

pub(crate) fn has_declared_any(pass: &PassContext, prefix: &str) -> bool {
    pass.notes
        .lock()
        .changes
        .declared
        .iter()
        .any(|name| name.starts_with(prefix))
}

pub(crate) fn retire_undeclared(pass: &PassContext) {
    pass.notes.lock().changes.is_complete = true;
}

/// The change goes into the pass's next write of the notes, and so costs none of its own.
pub(crate) fn set_later(pass: &PassContext, name: &str, value: Option<&str>) {
    let PassNotes { known, changes, .. } = &mut *pass.notes.lock();
    if let Some(known) = known.as_mut().filter(|known| known.get(name) != value) {
        known.set(name, value);
        changes.values.insert(name.to_owned(), value.map(str::to_owned));
    }
}

/// Has the write of the notes set another annotation too. Returns false if the controller keeps no notes.
pub(crate) fn annotate_later(pass: &PassContext, name: &str, value: &str) -> bool {
    let PassNotes { known, changes, .. } = &mut *pass.notes.lock();
    changes.annotations.insert(name.to_owned(), value.into());
    known.is_some()
}

pub(crate) async fn set(pass: &PassContext, name: &str, value: Option<&str>) -> Result<(), ApiError> {
    let seen = get(pass, name);
    if seen.as_deref() == value && !pass.notes.lock().changes.values.contains_key(name) {
        return Ok(());
    }
    let seen = seen.as_deref();
    // Boxing keeps the author's future small.
    if Box::pin(write(pass, Some(Swap { name, seen, value }))).await? == Presence::Gone {
        return Err(confirm::is_going(pass.key()));
    }
    let PassNotes { known, changes, .. } = &mut *pass.notes.lock();
    known.get_or_insert_default().set(name, value);
    changes.values.remove(name);
    Ok(())
}

/// Ends a pass: stores what it left for later, and puts back whichever copy has been lost.
pub(crate) async fn store(pass: &PassContext) -> Result<(), ApiError> {
    if pass.notes.lock().known.is_none() || pass.target.terminating {
        return Ok(());
    }
    Box::pin(write(pass, None)).await.map(drop)
}

async fn write(pass: &PassContext, swap: Option<Swap<'_>>) -> Result<Presence, ApiError> {
    let Some(backup) = Backup::of(pass) else {
        return Ok(Presence::Present);
    };
    // Only a Target in the cluster has a version by which two writes of one pass would notice each other.
    let _one_at_a_time = match pass.definition().origin.is_cluster() {
        true => None,
        false => Some(pass.writing_notes.lock().await),
    };
    let identity = &pass.cluster().identity;
    let backed_up = backup.read()?;
    let changes = pass.notes.lock().changes.clone();
    let mut decided = Ok(NoteSet::default());
    let mut decide = |latest: &Object| {
        let before = current(pass, latest, backed_up.as_ref());
        let mut notes = before.clone();
        for (name, value) in &changes.values {
            notes.set(name, value.as_deref());
        }
        if let Some(Swap { name, seen, value }) = swap {
            // A note that has the new value already is our own write, whose reply was lost.
            if ![seen, value].contains(&notes.get(name)) {
                decided = Err(identity.note_annotation(name));
                return None;
            }
            notes.set(name, value);
        }
        notes.inherit(&pass.definition().field_manager, |name, declarer| {
            let lineage = &pass.definition().lineage;
            match identity
                .controller_of(declarer)
                .map(|it| lineage.heir_of(it, &Estate::Notes))
            {
                None | Some(Heir::No) => false,
                Some(Heir::Possibly) => changes.declared.contains(name),
                Some(Heir::Surely) => true,
            }
        });
        notes.declare(&changes, &pass.definition().field_manager);
        let meta = latest.meta();
        let stored = Vec::from_iter([&before].into_iter().chain(&backed_up));
        notes.seal(pass.key(), &meta, &stored);
        let mut patch = changes.annotations.clone();
        patch.retain(|name, value| meta.annotations.get(name).is_none_or(|stored| value != stored));
        patch.extend(notes.patch_from(&NoteSet::read(&meta, identity), identity));
        decided = Ok(notes);
        (!patch.is_empty()).then(|| Write::Patch(json!({"metadata": {"annotations": patch}})))
    };
    if !pass.definition().origin.is_cluster() {
        decide(&pass.target);
    } else if patch::write(pass, AfterMove::Stop, decide).await? == Presence::Gone {
        return Ok(Presence::Gone);
    }
    let notes = decided.map_err(|annotation| {
        let message = format!("cannot set the annotation {annotation}: another writer has changed it");
        ApiError::new(ErrorClass::Refused(409), message)
    })?;
    pass.notes
        .lock()
        .changes
        .values
        .retain(|name, value| changes.values.get(name) != Some(value));
    if notes.revision() > 0 && !pass.target.terminating {
        backup.write(Some(&notes)).await?;
    }
    Ok(Presence::Present)
}

/// Makes the backup even if there is no note, so that an orphan deletion leaves a trace.
pub(crate) async fn prepare_for_orphaning(pass: &PassContext) -> Result<(), ApiError> {
    match Backup::of(pass) {
        Some(backup) => Box::pin(backup.write(Some(&NoteSet::default()))).await,
        None => Ok(()),
    }
}

/// For an outside item that has gone, which no garbage collector knows of.
pub(crate) async fn delete_backup(pass: &PassContext) -> Result<(), ApiError> {
    match Backup::of(pass).filter(|backup| !backup.may_be_anothers) {
        Some(backup) => backup.write(None).await,
        None => Ok(()),
    }
}

/// What a person runs to set one note, or to remove it.
pub(crate) fn command(pass: &PassContext, name: &str, value: Option<&str>) -> String {
    let command = match Backup::of(pass).filter(|_| !pass.definition().origin.is_cluster()) {
        Some(backup) => backup.source.kind.annotate_command(&backup.key),
        None => pass.controller.kind().annotate_command(pass.key()),
    };
    let change = value.map_or("-".to_owned(), |value| format!("={value}"));
    format!("{command} {}{change}", pass.cluster().identity.note_annotation(name))
}
