//! Whose a child is.
//!
//! Our label only decides which objects are watched. It proves nothing, because others copy labels: a Service's
//! Endpoints get all of the Service's. The proof is the owner annotation, together with the controller ownerReference
//! wherever one is legal.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{Identity, Key, KindInfo, Meta, Object, Stamp};

/// A Target, as one controller owns children for it.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub(crate) identity: &'a Identity,
    /// The controller's field manager.
    pub(crate) manager: &'a str,
    pub(crate) kind: &'a KindInfo,
    pub(crate) object: &'a Object,
    /// Whether the cluster stores the Target. Nothing can refer to one that it does not.
    pub(crate) is_in_cluster: bool,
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

impl Owner<'_> {
    /// Whether an ownerReference from `child` is legal.
    pub(crate) fn can_be_referenced_by(&self, child: &Key) -> bool {
        self.is_in_cluster && (!self.kind.namespaced || child.namespace() == self.object.key.namespace())
    }

    pub(crate) fn reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.kind.api.api_version.clone(),
            kind: self.kind.api.kind.clone(),
            name: self.object.key.name().to_owned(),
            uid: self.object.uid.to_string(),
            controller: Some(true),
            block_owner_deletion: Some(true),
        }
    }

    /// The owner annotation of a child that the workflow step `step` applies.
    pub(crate) fn stamp(&self, retained: bool, step: Option<&str>) -> Stamp {
        Stamp {
            controller: self.manager.to_owned(),
            kind: self.kind.qualified.to_string(),
            namespace: self.object.key.namespace().map(str::to_owned),
            name: self.object.key.name().to_owned(),
            uid: if retained {
                None
            } else {
                Some(self.object.uid.to_string())
            },
            step: step.map(str::to_owned),
        }
    }

    pub(crate) fn owns(&self, child: &Object) -> bool {
        matches!(self.claim(child, &child.meta()), Claim::Ours { .. })
    }

    /// `meta` is the child's. The caller passes it because decoding it again would cost time.
    pub(crate) fn claim(&self, child: &Object, meta: &Meta) -> Claim {
        let controller = meta
            .owner_references
            .iter()
            .find(|reference| reference.controller == Some(true));
        // The reference is matched by uid alone, so children written under an older API version are still ours.
        if let Some(other) = controller
            && *other.uid != *self.object.uid
        {
            let is_namesake = other.kind == self.kind.api.kind && other.name == self.object.key.name();
            let earlier = if is_namesake { "an earlier " } else { "" };
            return Claim::Taken(format!("{earlier}{} {}", other.kind, other.name));
        }
        let Some(stamp) = meta.stamp(self.identity) else {
            return Claim::Unclaimed;
        };
        if !self.is_named_in(&stamp) {
            return Claim::Taken(format!(
                "{} {} (controller {})",
                stamp.kind,
                stamp.owner(),
                stamp.controller
            ));
        }
        let Some(uid) = stamp.uid else {
            return Claim::Ours { retained: true };
        };
        let was_orphaned = controller.is_none() && self.can_be_referenced_by(&child.key);
        if *uid == *self.object.uid && !was_orphaned {
            Claim::Ours { retained: false }
        } else {
            Claim::Unclaimed
        }
    }

    fn is_named_in(&self, stamp: &Stamp) -> bool {
        stamp.controller == self.manager
            && *stamp.kind == *self.kind.qualified
            && stamp.namespace.as_deref() == self.object.key.namespace()
            && stamp.name == self.object.key.name()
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
