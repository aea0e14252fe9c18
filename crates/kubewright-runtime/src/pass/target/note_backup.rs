//! The second copy of a Target's notes, which `kubectl replace` and `rollout undo` cannot reach.
//!
//! It is a ControllerRevision with the same annotations. Nothing mounts or lists that kind, and the role `edit` cannot write it.
//! Its ownerReference also shows how the Target was deleted: only an orphan deletion removes it.

use kube::api::PropagationPolicy;
use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::Expression;
use serde_json::{Value, json};

use super::confirm;
use crate::cluster::{Live, Mutation, Write, WriteOptions, Writer};
use crate::model::{
    ApiError, ApplyHashes, ErrorClass, Estate, Heir, Identity, Key, KindInfo, Meta, Object, Result, stable_hash,
};
use crate::pass::decide::note_set::NoteSet;
use crate::pass::state::PassContext;
use crate::pass::writes;
use crate::store::{Cache, Coverage, Source};

/// The backups of the Targets that `targets` has. One of a Target without a namespace is in the operator's own.
pub(crate) fn source(identity: &Identity, targets: &Source) -> Source {
    Source {
        selector: Expression::Exists(identity.notes_index.clone()).into(),
        coverage: if targets.kind.namespaced {
            targets.coverage.clone()
        } else {
            Coverage::OwnNamespace
        },
        ..Source::new(KindInfo::of::<ControllerRevision>())
    }
}

pub(crate) struct Backup<'a> {
    pass: &'a PassContext,
    pub(crate) source: &'a Arc<Source>,
    pub(crate) key: Key,
    /// Whether it is a former controller's, from which another could inherit too.
    pub(crate) may_be_anothers: bool,
}

impl<'a> Backup<'a> {
    /// `None` if the controller keeps no notes.
    pub(crate) fn of(pass: &'a PassContext) -> Option<Self> {
        let definition = pass.definition();
        let source = definition.handles.note_backups.as_ref()?;
        let under = |manager: Option<&str>, may_be_anothers| Self {
            pass,
            source,
            key: key_under(pass, manager),
            may_be_anothers,
        };
        // Controllers share the notes of a Target in the cluster. Any other Target is one controller's own.
        if definition.origin.is_cluster() {
            return Some(under(None, false));
        }
        let own = under(Some(&definition.field_manager), false);
        let Some(cache) = pass.cache(source).ok().filter(|cache| cache.peek(&own.key).is_none()) else {
            return Some(own);
        };
        // One that was made under another name stays where it is, so a rollback finds it too.
        let mut inherited = former_keepers(pass, cache).iter().map(|name| {
            let is_in_doubt = definition.lineage.heir_of(name, &Estate::Notes) != Heir::Surely;
            under(Some(&pass.cluster().identity.field_manager(name)), is_in_doubt)
        });
        Some(inherited.find(|it| cache.peek(&it.key).is_some()).unwrap_or(own))
    }

    /// The Target is woken when it changes.
    pub(crate) fn read(&self) -> Result<Option<NoteSet>, ApiError> {
        let found = self.pass.read_object(self.source, &self.key)?;
        Ok(found.and_then(|found| self.notes_in(&found.meta())))
    }

    /// `None` if it is an earlier Target's, and waits for the garbage collector.
    fn notes_in(&self, meta: &Meta) -> Option<NoteSet> {
        let is_ours = meta.owner_references.iter().all(|it| *it.uid == *self.pass.target.uid);
        is_ours.then(|| NoteSet::read(meta, &self.pass.cluster().identity))
    }

    fn uid_annotation(&self) -> String {
        format!("{}/target-uid", self.pass.cluster().identity.domain)
    }

    /// Whether this very Target has owned it, and no longer does. The cache may be behind the garbage collector.
    pub(crate) async fn is_orphaned(&self) -> Result<bool, ApiError> {
        let Some(found) = self.pass.cluster().fetch(&self.source.kind, &self.key).await? else {
            return Ok(false);
        };
        let meta = found.meta();
        let uid = meta.annotations.get(&self.uid_annotation());
        Ok(meta.owner_references.is_empty() && uid.is_some_and(|uid| **uid == *self.pass.target.uid))
    }

    /// Stores `notes`, unless it has them or newer ones. With `None`, it is deleted.
    pub(crate) async fn write(&self, notes: Option<&NoteSet>) -> Result<(), ApiError> {
        let pass = self.pass;
        // A plan shows the notes on the Target itself.
        if pass.cluster().is_dry_run() && pass.definition().origin.is_cluster() {
            return Ok(());
        }
        let write_options = WriteOptions {
            observer: None,
            is_bookkeeping: true,
            ..writes::write_options(pass)
        };
        let cached = pass.cache(self.source)?.get(&self.key)?;
        let mut writer = Writer::new(pass.cluster(), &self.source.kind, &self.key, write_options);
        match writer.mutate(&mut WriteBackup { backup: self, notes }, cached).await {
            // The Target is about to go too.
            Err(error) if error.class == ErrorClass::NamespaceEnding && pass.key().namespace().is_some() => Ok(()),
            written => written.map(drop),
        }
    }

    /// The metadata that makes a backup with the notes `old` this Target's, with the notes `new`.
    fn metadata(&self, old: &NoteSet, new: &NoteSet) -> Value {
        let identity = &self.pass.cluster().identity;
        let mut metadata = json!({"labels": {&identity.notes_index: ""}, "annotations": new.patch_from(old, identity)});
        if self.pass.definition().origin.is_cluster() {
            metadata["annotations"][self.uid_annotation()] = (*self.pass.target.uid).into();
            metadata["ownerReferences"] = json!([OwnerReference {
                controller: None,
                block_owner_deletion: None,
                ..self.pass.owner().reference()
            }]);
        }
        metadata
    }
}

fn key_under(pass: &PassContext, manager: Option<&str>) -> Key {
    let kind = pass.controller.kind();
    let domain = &pass.cluster().identity.domain;
    let hash = stable_hash(&mut json!([domain, *kind.qualified, pass.key().name(), manager]));
    let namespace = pass.key().namespace().unwrap_or(pass.cluster().own_namespace());
    let name = format!("{}-notes-{hash:016x}", kind.name.to_lowercase());
    Key::new(Some(namespace), &name)
}

fn former_keepers<'a>(pass: &'a PassContext, backups: &Cache) -> &'a BTreeSet<String> {
    pass.controller.former_note_keepers.get_or_init(|| {
        let lineage = &pass.definition().lineage;
        let managers = backups.all().into_iter().flat_map(|backup| backup.managers());
        let names = managers.filter_map(|it| Some(pass.cluster().identity.controller_of(&it)?.to_owned()));
        let formers = names.filter(|name| lineage.heir_of(name, &Estate::Notes) != Heir::No);
        formers.chain(lineage.former_names.iter().cloned()).collect()
    })
}

struct WriteBackup<'a> {
    backup: &'a Backup<'a>,
    notes: Option<&'a NoteSet>,
}

impl Mutation for WriteBackup<'_> {
    const VERB: &'static str = "back up the notes in";

    async fn decide(&mut self, live: Option<&Object>) -> Result<Option<Write>, ApiError> {
        let Self { backup, notes } = *self;
        let pass = backup.pass;
        let Some(notes) = notes else {
            return Ok(live.map(|_| Write::Delete(PropagationPolicy::Background)));
        };
        let Some(live) = live else {
            let mut metadata = backup.metadata(&NoteSet::default(), notes);
            metadata["name"] = backup.key.name().into();
            let api = &backup.source.kind.api;
            return Ok(Some(Write::Apply {
                body: json!({"apiVersion": api.api_version, "kind": api.kind, "metadata": metadata, "revision": 0, "data": {}}),
                force: true,
                is_once: true,
                hashes: ApplyHashes { body: 0, input: 0 },
            }));
        };
        let meta = live.meta();
        let stored = NoteSet::read(&meta, &pass.cluster().identity);
        let newest = match backup.notes_in(&meta) {
            Some(ours) if ours.revision() >= notes.revision() => &stored,
            _ => notes,
        };
        let is_owned = meta.owner_references.iter().any(|it| *it.uid == *pass.target.uid);
        let needs_reference = pass.definition().origin.is_cluster() && !is_owned;
        if needs_reference {
            // An orphan deletion may have begun, of which the cache has not heard.
            confirm::target(pass).await?;
        }
        let needs_label = !meta.labels.contains_key(&pass.cluster().identity.notes_index);
        let is_needed = needs_reference || needs_label || *newest != stored;
        Ok(is_needed.then(|| Write::Patch(json!({"metadata": backup.metadata(&stored, newest)}))))
    }

    async fn recover(&mut self, refusal: ApiError, live: Live, writer: &mut Writer<'_>) -> Result<Live, ApiError> {
        match live {
            Some(live) if refusal.code() == Some(404) => writer.refresh(Some(&live)).await,
            _ => Err(refusal),
        }
    }
}
