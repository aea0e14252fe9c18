use std::ops::Range;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kubewright_runtime::internal::{DeclaredNotes, PassExtensions};
use kubewright_runtime::{
    Child, Direct, Error, Fields, FieldsOptions, Handle, Index, Notes, Outcome, Owned, OwnedOptions, Pass, Reconciler,
    Result, Setup, WatchOptions, Watched,
};
use serde_json::{Value, json};

use super::{has_code, namespace_or_home};
use crate::build::names;
use crate::decide::claim_template::ClaimTemplate;
use crate::decide::origins::{Loss, ORIGIN, Origins, origin_of};
use crate::decide::{claims, growth, rolling};
use crate::{Amount, spec};

/// The Target's StatefulSets, with claims that follow their templates.
///
/// Kubernetes lets no claim template change. So the claims are changed, and then the StatefulSet is replaced under its running pods.
///
/// ```
/// # use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
/// # use kubewright_kit::*;
/// # use kubewright_runtime::{Outcome, Pass, Result};
/// async fn declare<T>(sets: &StatefulSets, pass: &Pass<T>, db: &Component, size: &Quantity) -> Result<Outcome> {
///     let pod = db.pod([container("db", "db:1").with_mount("data", "/data")]);
///     let (_, volumes) = sets.apply(pass, db.stateful_set(3, pod, [volume_claim("data", size)])).await?;
///     Ok(volumes)
/// }
/// ```
pub struct StatefulSets {
    sets: Owned<StatefulSet>,
    claims_by_stem: Index<PersistentVolumeClaim>,
    claims: Watched<PersistentVolumeClaim>,
    fields: Fields<PersistentVolumeClaim>,
    live: Direct<PersistentVolumeClaim>,
    notes: Notes,
}

impl<R: Reconciler> Handle<R> for StatefulSets {
    fn declare(setup: &mut Setup<R>) -> Self {
        Self::new(setup)
    }
}

impl StatefulSets {
    /// It caches every claim, as those that a StatefulSet makes have no label of the operator.
    pub fn new<R: Reconciler>(setup: &mut Setup<R>) -> Self {
        let stem = |claim: &PersistentVolumeClaim| {
            Vec::from_iter(names::split_number(&claim.name_any()).map(|(stem, _)| stem.to_owned()))
        };
        Self {
            sets: setup.owns_with(OwnedOptions::default().recreate()),
            claims_by_stem: setup.index(WatchOptions::default(), stem),
            claims: setup.watches(),
            fields: setup.fields_with(WatchOptions::default(), FieldsOptions::default().force().retain(true)),
            live: setup.direct(["patch"]),
            notes: setup.notes(),
        }
    }

    /// Applies a StatefulSet, and gives its claims the size, attributes class, labels and annotations of their templates. The
    /// outcome is not ready while they change, or if a template has what a claim cannot get, such as another storage class.
    ///
    /// If a size is smaller than before, or the storage cannot grow, the old size stays and the outcome says why. The rest of the
    /// StatefulSet is applied all the same. So it is if a claim has been lost, but a StatefulSet that would make it anew is not created.
    ///
    /// Kubernetes updates the pods, unless the controller has [`Evictions`](crate::Evictions) or another way to stop them.
    pub async fn apply<T>(&self, pass: &Pass<T>, mut set: StatefulSet) -> Result<(Child<StatefulSet>, Outcome)> {
        let name = set.name_any();
        let namespace = namespace_or_home(pass, set.metadata.namespace.as_deref())?.to_owned();
        let live = self.sets.get_in(pass, &namespace, &name)?;
        // No failure below may have it pruned.
        if let Some(live) = &live {
            self.sets.keep(pass, live);
        }
        let live = live.map(|live| live.object()).transpose()?;
        let mut spec = spec::of(&set);
        if rolling::is_on_delete(&spec)
            && !pass.may_stop_pods()
            && !self.has_waiting_pods(pass, &namespace, &name, live.as_ref())
        {
            // Nothing else would ever update its pods.
            spec.update_strategy.get_or_insert_default().type_ = Some("RollingUpdate".to_owned());
        }
        let is_new = live.is_none();
        let live = live.as_ref().map(spec::of).unwrap_or_default();
        let first = i64::from(spec.ordinals.as_ref().and_then(|ordinals| ordinals.start).unwrap_or(0));
        let replicas = spec.replicas.or(live.replicas).map(i64::from);
        let in_use = first..first + replicas.unwrap_or(1);
        // An autoscaler may come to need any of them.
        let needed = first..replicas.map_or(i64::MAX, |replicas| first + replicas);

        let annotations = claims::annotations(&spec.template);
        let selector = spec.selector.match_labels.as_ref();
        let mut outcome = Outcome::done();
        for template in spec.volume_claim_templates.iter_mut().flatten() {
            let mut live_templates = live.volume_claim_templates.iter().flatten();
            let live_template = live_templates.find(|live| live.metadata.name == template.metadata.name);
            let wanted = ClaimTemplate::new(template, selector);
            let former = live_template.map(|live| ClaimTemplate::new(live, selector));
            let stem = format!("{}-{name}", template.name_any());
            let mut claims = self.claims_of(pass, &namespace, &stem)?;
            let note = note_name(pass, "data", &namespace, &stem);
            outcome = outcome.and(self.require_data(pass, &note, &stem, &claims, &needed, is_new)?);
            claims.retain(|claim| claim.metadata.deletion_timestamp.is_none());
            for claim in &claims {
                let mut metadata = former.as_ref().and_then(|former| wanted.removals_from(claim, former));
                // These are not in the claim template, which would have to be replaced for them.
                for (name, value) in claims::missing(&annotations, claim) {
                    metadata.get_or_insert_default()["annotations"][name] = value.into();
                }
                if !claim.annotations().contains_key(ORIGIN) {
                    metadata.get_or_insert_default()["annotations"][ORIGIN] = origin_of(claim).into();
                }
                if let Some(metadata) = metadata {
                    self.patch_metadata(pass, &namespace, claim, metadata).await?;
                }
            }
            // A claim that is left from a scale-down follows when its pod is back, as only then can its file system grow.
            claims.retain(|claim| {
                names::split_number(&claim.name_any()).is_some_and(|(_, number)| in_use.contains(&number))
            });
            let Some(size) = size_in(template) else { continue };
            let live_size = live_template.and_then(growth::requested);
            outcome = outcome.and(self.update(pass, &wanted, size, live_size, &claims).await?);
        }
        set.spec = spec.into();
        pass.heed(&outcome);
        Ok((self.sets.apply(pass, set).await?, outcome))
    }

    /// A change of strategy would restart those pods, which nobody has asked for. The note remembers them while their StatefulSet is
    /// being replaced.
    fn has_waiting_pods<T>(&self, pass: &Pass<T>, namespace: &str, name: &str, live: Option<&StatefulSet>) -> bool {
        let note = note_name(pass, "held", namespace, name);
        let was_noted = self.notes.declare_current(pass, &note).is_some();
        let are_waiting = live.map_or(was_noted, rolling::may_have_waiting_pods);
        self.notes.set_later(pass, &note, are_waiting.then_some("true"));
        are_waiting
    }

    /// A StatefulSet that exists makes a missing claim anew, whatever we do. One that `is_new` can wait for the claim's restore.
    fn require_data<T>(
        &self,
        pass: &Pass<T>,
        note: &str,
        stem: &str,
        claims: &[Arc<PersistentVolumeClaim>],
        needed: &Range<i64>,
        is_new: bool,
    ) -> Result<Outcome> {
        // The claims of a StatefulSet that was not declared for a while were a person's to delete.
        let noted = self.notes.declare_current(pass, note);
        let mut origins = Origins::from_note(&noted.unwrap_or_default());
        let lost = origins.update(claims.iter().map(Arc::as_ref), needed);
        self.notes.set_later(pass, note, origins.to_note().as_deref());
        let Some((loss, number)) = lost else {
            return Ok(Outcome::done());
        };
        let message = loss.message(&format!("{stem}-{number}"), &self.notes.command_to_remove(pass, note));
        if is_new && loss == Loss::Missing {
            return Err(Error::waiting("ClaimLost", message));
        }
        Ok(Outcome::not_ready("ClaimLost", message))
    }

    /// Changes the claims of one template. It puts the live size into `size` if the template must keep that.
    async fn update<T>(
        &self,
        pass: &Pass<T>,
        template: &ClaimTemplate,
        size: &mut Quantity,
        live_size: Option<&Quantity>,
        claims: &[Arc<PersistentVolumeClaim>],
    ) -> Result<Outcome> {
        let claims: Vec<&PersistentVolumeClaim> = claims.iter().map(Arc::as_ref).collect();
        let mut outcome = Outcome::done();
        let asked = Amount::of(size)?;
        if let Some(live_size) = live_size.filter(|live_size| growth::is_shrink(asked, live_size, &claims)) {
            let message = format!(
                "a volume cannot shrink to {}, as data would be lost; set its size back to {}",
                size.0, live_size.0
            );
            size.clone_from(live_size);
            outcome = Outcome::not_ready("ShrinkRefused", message);
        }
        let wanted = Amount::of(size)?;
        for claim in &claims {
            let grows = growth::should_grow(claim, wanted);
            let Some(fields) = template.fields_for(claim, grows.then(|| json!(size))) else {
                continue;
            };
            // The failure is the pass's too, so it is tried again with backoff.
            if let Err(error) = self.fields.apply(pass, claim, fields).await {
                *size = live_size.unwrap_or(size).clone();
                let reason = if grows { "VolumeCannotGrow" } else { "ClaimCannotChange" };
                return Ok(outcome.and(Outcome::not_ready(reason, error.to_string())));
            }
        }
        let first = |why: &dyn Fn(&PersistentVolumeClaim) -> Option<String>| claims.iter().find_map(|it| why(it));
        for (reason, why) in [
            ("ClaimCannotChange", first(&|claim| template.obstacle(claim))),
            ("VolumeGrowing", first(&|claim| growth::progress(claim, wanted))),
            ("VolumeChanging", first(&|claim| template.progress(claim))),
        ] {
            outcome = outcome.and(why.map_or_else(Outcome::done, |why| Outcome::not_ready(reason, why)));
        }
        Ok(outcome)
    }

    async fn patch_metadata<T>(
        &self,
        pass: &Pass<T>,
        namespace: &str,
        claim: &PersistentVolumeClaim,
        mut metadata: Value,
    ) -> Result<()> {
        metadata["uid"] = claim.uid().into();
        let patch = Patch::Merge(json!({"metadata": metadata}));
        match self
            .live
            .namespaced(pass, namespace)
            .patch(&claim.name_any(), &PatchParams::default(), &patch)
            .await
        {
            Err(error) if !has_code(&error, &[404, 409]) => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn claims_of<T>(&self, pass: &Pass<T>, namespace: &str, stem: &str) -> Result<Vec<Arc<PersistentVolumeClaim>>> {
        let mut claims = match pass.key().namespace() {
            Some(home) if home != namespace => self.claims.list_in(pass, namespace)?,
            _ => self.claims_by_stem.lookup(pass, stem)?,
        };
        claims.retain(|claim| {
            let is_ours = names::split_number(&claim.name_any()).is_some_and(|(of, _)| of == stem);
            is_ours && claim.namespace().as_deref() == Some(namespace)
        });
        claims.sort_by_key(|claim| claim.name_any());
        Ok(claims)
    }
}

fn note_name<T>(pass: &Pass<T>, prefix: &str, namespace: &str, name: &str) -> String {
    match pass.key().namespace() == Some(namespace) {
        true => format!("{prefix}.{}", names::fit(name)),
        false => format!("{prefix}.{}", names::fit(&format!("{name}.{namespace}"))),
    }
}

fn size_in(template: &mut PersistentVolumeClaim) -> Option<&mut Quantity> {
    template
        .spec
        .as_mut()?
        .resources
        .as_mut()?
        .requests
        .as_mut()?
        .get_mut("storage")
}
