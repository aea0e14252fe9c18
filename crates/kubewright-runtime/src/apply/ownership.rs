//! Whose a child is. Labels select; they do not own, because controllers copy labels and orphaning keeps them.

use std::fmt;

use serde_json::{Value, json};

use crate::cache::{Meta, Object};
use crate::identity::{Identity, Stamp};
use crate::key::Key;
use crate::kind::KindInfo;

/// A Target, as one controller owns children for it.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub(crate) manager: &'a str,
    pub(crate) kind: &'a KindInfo,
    pub(crate) object: &'a Object,
    /// The workflow step that is applying.
    pub(crate) step: Option<&'a str>,
}

impl Owner<'_> {
    /// Whether an ownerReference from `child` is legal.
    pub(crate) fn may_reference(&self, child: &Key) -> bool {
        self.kind.stored && (!self.kind.namespaced || child.namespace() == self.object.key.namespace())
    }

    pub(super) fn reference(&self) -> Value {
        json!({
            "apiVersion": self.kind.api.api_version,
            "kind": self.kind.api.kind,
            "name": self.object.key.name(),
            "uid": self.object.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }

    pub(super) fn stamp(&self, retained: bool) -> Stamp {
        Stamp {
            controller: self.manager.to_owned(),
            kind: self.kind.qualified(),
            namespace: self.object.key.namespace().map(str::to_owned),
            name: self.object.key.name().to_owned(),
            uid: (!retained).then(|| self.object.uid.to_string()),
            step: self.step.map(str::to_owned),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    Ours {
        retained: bool,
    },
    /// Nobody controls it: it was made by hand, orphaned, or restored from a backup.
    Unclaimed,
    /// It belongs to the owner that this names.
    Taken(String),
}

impl Claim {
    pub(crate) fn is_ours(&self) -> bool {
        matches!(self, Self::Ours { .. })
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ours { .. } => f.write_str("is ours"),
            Self::Unclaimed => f.write_str("does not belong to this object"),
            Self::Taken(owner) => write!(f, "belongs to {owner}"),
        }
    }
}

pub(crate) fn claim(owner: Owner<'_>, child: &Object, meta: &Meta, identity: &Identity) -> Claim {
    // The reference is matched by uid alone, so children written under an older API version are still ours.
    let controller = meta.owner_references.iter().find(|reference| reference.controller == Some(true));
    if let Some(other) = controller.filter(|reference| *reference.uid != *owner.object.uid) {
        let earlier = other.kind == owner.kind.api.kind && other.name == owner.object.key.name();
        return Claim::Taken(format!("{}{} {}", if earlier { "an earlier " } else { "" }, other.kind, other.name));
    }
    let Some(stamp) = meta.stamp(identity) else { return Claim::Unclaimed };
    if (Stamp { uid: None, step: owner.step.map(str::to_owned), ..stamp.clone() }) != owner.stamp(true) {
        return Claim::Taken(format!("{} {} (controller {})", stamp.kind, stamp.owner(), stamp.controller));
    }
    match stamp.uid {
        None => Claim::Ours { retained: true },
        Some(uid) if *uid == *owner.object.uid && (controller.is_some() || !owner.may_reference(&child.key)) => {
            Claim::Ours { retained: false }
        }
        Some(_) => Claim::Unclaimed,
    }
}
