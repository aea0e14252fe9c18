//! Which objects are a Target's children, as one handle sees them.

use std::sync::Arc;

use crate::cluster::Live;
use crate::model::{ApiError, ErrorClass, Key, Meta, Object, Ownership, Result, text};
use crate::pass::state::{ChildKind, PassContext};
use crate::pass::target::{confirm, deletion};

/// The ownership by which the author's code may see and delete an object.
pub(crate) fn visible_ownership(pass: &PassContext, handle: &ChildKind, child: &Object, meta: &Meta) -> Ownership {
    let ownership = handle.ownership(pass.owner_of(handle), child, meta);
    if is_let_go(pass, handle, child, meta, &ownership) {
        Ownership::Unowned
    } else {
        ownership
    }
}

/// Whether its marks leave no doubt that a child may be pruned.
///
/// Another release may have allowed children in other namespaces. The finalizer that it left for them is the sign of that.
pub(crate) fn is_disposable(pass: &PassContext, handle: &ChildKind, child: &Object, meta: &Meta) -> bool {
    let owner = pass.owner_of(handle);
    let is_held = || {
        let finalizers = pass.target.meta().finalizers;
        finalizers.iter().any(|it| owner.identity.may_be_children_finalizer(it))
    };
    (handle.allows(owner, &child.key) || is_held())
        && owner.ownership(handle.kind(), child, meta) == Ownership::Ours { retained: false }
}

/// The objects whose owner annotation names the Target, by namespace and name. That is no proof.
pub(crate) fn candidates(pass: &PassContext, handle: &ChildKind) -> Result<Vec<Arc<Object>>, ApiError> {
    let mut found = pass.cache(&handle.source)?.children_of(pass.key());
    found.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(found)
}

/// The child that has this key.
pub(crate) fn find(pass: &PassContext, handle: &ChildKind, key: &Key) -> Result<Live, ApiError> {
    let found = pass.cache(&handle.source)?.get(key)?;
    Ok(found.filter(|child| visible_ownership(pass, handle, child, &child.meta()).holds_by_name()))
}

/// Every child, by namespace and name.
pub(crate) fn list(pass: &PassContext, handle: &ChildKind) -> Result<Vec<Arc<Object>>, ApiError> {
    let cache = pass.cache(&handle.source)?;
    let namespace = if handle.options.other_namespaces {
        None
    } else {
        handle.kind().scope(pass.key().namespace())
    };
    cache.require_synced(namespace)?;
    let mut children = candidates(pass, handle)?;
    children.retain(|child| visible_ownership(pass, handle, child, &child.meta()).is_certain());
    Ok(children)
}

/// The ownership of an object that has the name of a declared child. It fails if that is a stranger.
pub(crate) async fn require_ours(
    pass: &PassContext,
    handle: &ChildKind,
    live: &Object,
    meta: &Meta,
) -> Result<Ownership, ApiError> {
    let ownership = handle.ownership(pass.owner_of(handle), live, meta);
    let is_ours_to_write = match &ownership {
        Ownership::Ours { .. } | Ownership::Returning | Ownership::Presumed => true,
        Ownership::CopiedFrom(original) => handle.options.adopt || pass.controller.has_gone(original).await?,
        Ownership::Unowned => handle.options.adopt || pass.definition().rules.predecessor.made(live),
        Ownership::Taken(_) => false,
    };
    if is_ours_to_write {
        return Ok(ownership);
    }
    // If the object has our label, this read has the Target woken as soon as the object changes.
    pass.read_object(&handle.source, &live.key)?;
    let kind = handle.kind();
    let ways_out = ways_out(pass, handle, &live.key, &ownership);
    let message = format!(
        "{kind} {}{} already exists and {ownership}; {ways_out}",
        live.key,
        kind.site_suffix()
    );
    Err(ApiError::new(ErrorClass::NotOwned, message))
}

/// The mark that a child still lacks after this pass has written it, if its changes do not reach the Target without.
pub(crate) fn dropped_mark(pass: &PassContext, handle: &ChildKind, child: &Object) -> Option<String> {
    let cached = pass.cache(&handle.source).ok()?.peek(&child.key);
    let names_its_owner =
        handle.is_shared || child.owner.is_some() || cached.as_ref().is_some_and(|it| it.owner.is_some());
    if (cached.is_some() && names_its_owner) || child.terminating || child.uid.is_empty() {
        return None;
    }
    let (meta, identity) = (child.meta(), &pass.cluster().identity);
    // A set leaves a stranger alone until it has reached its stage.
    if matches!(
        visible_ownership(pass, handle, child, &meta),
        Ownership::Taken(_) | Ownership::Unowned | Ownership::CopiedFrom(_)
    ) {
        return None;
    }
    let assignment = pass.assignment.for_children(&handle.source);
    if meta.labels.get(&identity.label) != Some(&identity.name) {
        Some(format!("its label {}", identity.label))
    } else if !assignment.is_labelled(&meta, identity) {
        Some(format!("its label {}", assignment.labels(identity).next()?.0))
    } else {
        (!names_its_owner).then(|| format!("its annotation {}", identity.owner_annotation))
    }
}

/// Whether a terminating Target has given a child up, as an orphan deletion does.
pub(crate) fn is_let_go(
    pass: &PassContext,
    handle: &ChildKind,
    child: &Object,
    meta: &Meta,
    ownership: &Ownership,
) -> bool {
    let owner = pass.owner_of(handle);
    pass.target.terminating
        && *ownership != Ownership::Ours { retained: true }
        && !owner.controls(&child.key, meta)
        && (owner.can_be_referenced_by(&child.key) || deletion::is_orphaning(pass))
}

fn ways_out(pass: &PassContext, handle: &ChildKind, key: &Key, ownership: &Ownership) -> String {
    // At a site, the owner may be in a cluster that no longer exists.
    if matches!(ownership, Ownership::Taken(_)) && handle.kind().site.is_none() {
        return "use another name, or have its owner give it up".to_owned();
    }
    let kind = handle.kind();
    // Every pod of the namespace may depend on these, which Kubernetes makes.
    if (kind.is("", "ServiceAccount") && key.name() == "default") || key.name() == "kube-root-ca.crt" {
        return "use another name, as this one is the namespace's own".to_owned();
    }
    let identity = &pass.cluster().identity;
    let command = format!(
        "{} --overwrite {} {}-",
        kind.annotate_command(key),
        text::quoted(&format!("{}={}", identity.child_annotation, kind.child_annotation(key))),
        identity.owner_annotation
    );
    let then = if handle.retains_all() {
        ""
    } else {
        ", and deleted with it"
    };
    format!(
        "use another name, or hand it to this object with `{command}`, after which it is rewritten for this object{then}. \
         Delete it only if nothing needs it"
    )
}

/// Whether a child may be deleted by this replica. It fails if the Target turns out not to be what the pass took it for.
pub(crate) async fn confirm_deletion(
    pass: &PassContext,
    handle: &ChildKind,
    child: &Object,
    ownership: &Ownership,
) -> Result<bool, ApiError> {
    if !pass.assignment.for_children(&handle.source).holds(child) {
        return Ok(false);
    }
    // If the Target has moved to another replica, this pass saw only the children that have not followed it yet, and
    // may have drawn the wrong conclusion from that. A missing reference may be the start of an orphan deletion,
    // and a child with another uid in its marks may be a newer Target's.
    let owner = pass.owner_of(handle);
    let lacks_reference = owner.can_be_referenced_by(&child.key) && !owner.controls(&child.key, &child.meta());
    if pass.assignment.can_end_unseen() || lacks_reference || !matches!(ownership, Ownership::Ours { .. }) {
        confirm::target(pass).await?;
    }
    Ok(true)
}
