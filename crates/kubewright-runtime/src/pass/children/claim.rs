//! Which objects are a Target's children, as one handle sees them.

use std::sync::Arc;

use super::ChildKind;
use crate::cluster::Live;
use crate::model::{ApiError, Claim, Class, Key, Meta, Object, Owner, text};
use crate::pass::PassContext;

impl ChildKind {
    /// Whether the handle allows a child of `owner` to have this key.
    pub(super) fn allows(&self, owner: Owner<'_>, child: &Key) -> bool {
        match (owner.object.key.namespace(), child.namespace()) {
            (Some(home), Some(namespace)) => self.other_namespaces || home == namespace,
            _ => true,
        }
    }

    pub(crate) fn claim(&self, owner: Owner<'_>, child: &Object, meta: &Meta) -> Claim {
        if self.allows(owner, &child.key) {
            owner.claim(self.kind(), child, meta)
        } else {
            Claim::Unclaimed
        }
    }

    /// The claim by which the author's code may see and delete an object.
    pub(super) fn visible_claim(&self, pass: &PassContext, child: &Object, meta: &Meta) -> Claim {
        let claim = self.claim(self.owner(pass), child, meta);
        if self.is_let_go(pass, child, meta, &claim) {
            Claim::Unclaimed
        } else {
            claim
        }
    }

    /// The object with our label that has this key, whoever's it is.
    pub(super) fn known(&self, pass: &PassContext, key: &Key) -> Result<Live, ApiError> {
        pass.cache(&self.source)?.get(key)
    }

    /// The objects whose owner annotation names the Target, by namespace and name. That is no proof.
    pub(in crate::pass) fn candidates(&self, pass: &PassContext) -> Result<Vec<Arc<Object>>, ApiError> {
        let mut found = pass.cache(&self.source)?.children_of(pass.key());
        found.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(found)
    }

    /// The child that has this key.
    pub(crate) fn find(&self, pass: &PassContext, key: &Key) -> Result<Live, ApiError> {
        let found = self.known(pass, key)?;
        Ok(found.filter(|child| self.visible_claim(pass, child, &child.meta()).holds_by_name()))
    }

    /// Every child, by namespace and name.
    pub(crate) fn list(&self, pass: &PassContext) -> Result<Vec<Arc<Object>>, ApiError> {
        let cache = pass.cache(&self.source)?;
        let namespace = if self.other_namespaces {
            None
        } else {
            self.kind().scope(pass.key().namespace())
        };
        cache.require_synced(namespace)?;
        let mut children = self.candidates(pass)?;
        children.retain(|child| self.visible_claim(pass, child, &child.meta()).is_certain());
        Ok(children)
    }

    /// The claim to an object that has the name of a declared child. It fails if that is a stranger.
    pub(super) async fn claim_declared(
        &self,
        pass: &PassContext,
        live: &Object,
        meta: &Meta,
    ) -> Result<Claim, ApiError> {
        let claim = self.claim(self.owner(pass), live, meta);
        let is_ours_to_write = match &claim {
            Claim::Ours { .. } | Claim::Returning | Claim::Presumed => true,
            Claim::CopiedFrom(original) => self.adopt || pass.runner.has_gone(original).await?,
            Claim::Unclaimed => self.adopt || pass.definition().rules.predecessor.made(live),
            Claim::Taken(_) => false,
        };
        if is_ours_to_write {
            return Ok(claim);
        }
        // If the object has our label, this read has the Target woken as soon as the object changes.
        pass.read_object(&self.source, &live.key)?;
        let kind = self.kind();
        let ways_out = self.ways_out(pass, &live.key, &claim);
        let message = format!(
            "{kind} {}{} already exists and {claim}; {ways_out}",
            live.key,
            kind.whereabouts()
        );
        Err(ApiError::new(Class::Stranger, message))
    }

    /// Whether a terminating Target has given a child up, as an orphan deletion does.
    pub(super) fn is_let_go(&self, pass: &PassContext, child: &Object, meta: &Meta, claim: &Claim) -> bool {
        let owner = self.owner(pass);
        pass.target.terminating
            && *claim != Claim::Ours { retained: true }
            && !owner.controls(&child.key, meta)
            && (owner.can_be_referenced_by(&child.key) || pass.is_orphaning())
    }

    fn ways_out(&self, pass: &PassContext, key: &Key, claim: &Claim) -> String {
        // At a site, the owner may be in a cluster that no longer exists.
        if matches!(claim, Claim::Taken(_)) && self.kind().site.is_none() {
            return "use another name, or have its owner give it up".to_owned();
        }
        let kind = self.kind();
        let identity = &pass.cluster().identity;
        let command = format!(
            "{} --overwrite {} {}-",
            kind.annotate_command(key),
            text::quoted(&format!("{}={}", identity.place_annotation, kind.place(key))),
            identity.owner_annotation
        );
        format!("use another name, or hand it to this object with `{command}`. Delete it only if nothing needs it")
    }
}
