//! Whose a child is.
//!
//! Our label only decides which objects are watched. It proves nothing, because others copy labels: a Service's
//! Endpoints get all of the Service's. Three marks say more. The owner annotation names the Target, the controller
//! reference names it again wherever one is legal, and the place annotation names the child itself, so that it does not
//! fit a copy. Deleting takes more proof than writing does.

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
    /// The key that the marks name. It is the Target's, unless all Targets share the child.
    pub(crate) key: &'a Key,
    /// For a child at a site, tells this cluster's Target from one of the same name in another cluster.
    pub(crate) origin: Option<&'a str>,
    /// Whether the children get no ownerReference, even where one is legal, because we delete them ourselves.
    pub(crate) withholds_references: bool,
}

/// From the strongest proof to the weakest.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    /// We made it, in this place, for this very Target. Nothing else is ever pruned.
    Ours { retained: bool },
    /// We made it, in this place, for an earlier Target of this name. It has been restored, or was orphaned.
    Returning,
    /// Some mark points to the Target. That is enough if the author's code asks for the object by its name.
    Presumed,
    /// It was copied or restored from the child of this Target, which has the same name in another namespace.
    CopiedFrom(Key),
    /// Nobody controls it.
    Unclaimed,
    /// It belongs to the owner that this names.
    Taken(String),
}

impl Claim {
    /// Whether it is a child even if nobody asks for it by its name.
    pub(crate) fn is_certain(&self) -> bool {
        matches!(self, Self::Ours { .. } | Self::Returning)
    }

    pub(crate) fn holds_by_name(&self) -> bool {
        self.is_certain() || *self == Self::Presumed
    }
}

/// Whom an object's controller reference names.
#[derive(PartialEq, Eq)]
enum Controller {
    Nobody,
    Target,
    /// An object of the Target's kind and name, with another uid.
    Namesake,
    Other(String),
}

/// Where an object was when we last wrote it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Here,
    Elsewhere,
    Unknown,
}

impl Owner<'_> {
    /// Whether `child` is to have an ownerReference.
    pub(crate) fn can_be_referenced_by(&self, child: &Key) -> bool {
        let is_legal = !self.kind.namespaced || child.namespace() == self.object.key.namespace();
        self.is_in_cluster && is_legal && !self.withholds_references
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
            namespace: self.key.namespace().map(str::to_owned),
            name: self.key.name().to_owned(),
            uid: if retained {
                None
            } else {
                Some(self.object.uid.to_string())
            },
            step: step.map(str::to_owned),
            origin: self.origin.map(str::to_owned),
            unreferenced: self.withholds_references,
        }
    }

    /// Whether a reference names the Target, or an earlier object of its kind and name.
    pub(crate) fn is_named_by(&self, reference: &OwnerReference) -> bool {
        // The version is left out, so children written under an older one are still ours.
        let group = reference.api_version.split_once('/').map_or("", |(group, _)| group);
        let is_namesake = self.kind.is(group, &reference.kind) && reference.name == self.object.key.name();
        is_namesake || *reference.uid == *self.object.uid
    }

    /// Whether the garbage collector takes `child` for the Target's.
    pub(crate) fn controls(&self, child: &Key, meta: &Meta) -> bool {
        self.controller_of(child, meta) == Controller::Target
    }

    /// `meta` is the child's. The caller passes it because decoding it again would cost time.
    pub(crate) fn claim(&self, kind: &KindInfo, child: &Object, meta: &Meta) -> Claim {
        let controller = match self.controller_of(&child.key, meta) {
            Controller::Other(name) => return Claim::Taken(name),
            controller => controller,
        };
        let place = self.place_of(kind, child, meta);
        let Some(stamp) = meta.stamp(self.identity) else {
            let has_a_mark = place == Place::Here || controller != Controller::Nobody;
            return if has_a_mark { Claim::Presumed } else { Claim::Unclaimed };
        };
        if stamp.origin.as_deref() != self.origin {
            let origin = stamp.origin.as_deref().unwrap_or("this cluster");
            return Claim::Taken(format!("{} {} of {origin}", stamp.kind, stamp.owner()));
        }
        let is_this_controllers = stamp.controller == self.manager && *stamp.kind == *self.kind.qualified;
        let names_target = is_this_controllers && stamp.owner() == *self.key;
        match place {
            Place::Here if names_target => match stamp.uid {
                _ if controller == Controller::Namesake => Claim::Returning,
                None => Claim::Ours { retained: true },
                Some(uid) if *uid == *self.object.uid => Claim::Ours { retained: false },
                Some(_) => Claim::Returning,
            },
            Place::Unknown if names_target => Claim::Presumed,
            _ if is_this_controllers && controller == Controller::Target => Claim::Presumed,
            Place::Elsewhere if names_target => Claim::Unclaimed,
            Place::Elsewhere | Place::Unknown if is_this_controllers && stamp.name == self.key.name() => {
                Claim::CopiedFrom(stamp.owner())
            }
            _ => Claim::Taken(format!(
                "{} {} (controller {})",
                stamp.kind,
                stamp.owner(),
                stamp.controller
            )),
        }
    }

    fn controller_of(&self, child: &Key, meta: &Meta) -> Controller {
        let mut references = meta.owner_references.iter();
        let Some(reference) = references.find(|reference| reference.controller == Some(true)) else {
            return Controller::Nobody;
        };
        let is_legal = self.can_be_referenced_by(child);
        match *reference.uid == *self.object.uid {
            true if is_legal => Controller::Target,
            true => Controller::Nobody,
            false if is_legal && self.is_named_by(reference) => Controller::Namesake,
            false => Controller::Other(format!("{} {}", reference.kind, reference.name)),
        }
    }

    fn place_of(&self, kind: &KindInfo, child: &Object, meta: &Meta) -> Place {
        match meta.annotations.get(&self.identity.place_annotation) {
            Some(place) if *place == kind.place(&child.key) => Place::Here,
            Some(_) => Place::Elsewhere,
            // Release 0.1.0 wrote no such annotation. Whoever makes a copy becomes the manager of all its fields.
            None if child.managers().iter().any(|manager| manager == self.manager) => Place::Here,
            None => Place::Unknown,
        }
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ours { .. } | Self::Returning | Self::Presumed => f.write_str("is ours"),
            Self::CopiedFrom(original) => write!(f, "is a copy of a child of {original}"),
            Self::Unclaimed => f.write_str("does not belong to this object"),
            Self::Taken(owner) => write!(f, "belongs to {owner}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Pod};
    use serde_json::{Value, json};

    use super::*;

    /// The claim of the Pod `a/target`, whose uid is `now`, to the ConfigMap `a/child`. An empty text is an absent mark.
    fn claim(stamp: &str, place: &str, reference: &str, manager: &str) -> Claim {
        let identity = Identity::new("op", "a.b");
        let parse = |metadata: Value| Object::parse(&json!({"metadata": metadata}).to_string(), &identity).unwrap();
        let target = parse(json!({"namespace": "a", "name": "target", "uid": "now"}));
        let entry = json!({"manager": manager, "operation": "Apply", "fieldsV1": {}});
        let mut metadata = json!({"namespace": "a", "name": "child", "managedFields": [entry]});
        if let [namespace, name, uid] = stamp.split('/').collect::<Vec<_>>()[..] {
            let stamp = json!({"controller": "op/c", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid});
            metadata["annotations"]["a.b/owner"] = stamp.to_string().into();
        }
        if !place.is_empty() {
            metadata["annotations"]["a.b/child"] = format!("ConfigMap {place}").into();
        }
        if let Some((name, uid)) = reference.split_once('/') {
            metadata["ownerReferences"] =
                json!([{"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": true}]);
        }
        let child = parse(metadata);
        let owner = Owner {
            key: &target.key,
            origin: None,
            withholds_references: false,
            identity: &identity,
            manager: "op/c",
            kind: &KindInfo::of::<Pod>(),
            object: &target,
            is_in_cluster: true,
        };
        owner.claim(&KindInfo::of::<ConfigMap>(), &child, &child.meta())
    }

    #[test]
    fn only_an_original_that_names_this_very_target_may_be_pruned() {
        let ours = Claim::Ours { retained: false };
        assert_eq!(claim("a/target/now", "a/child", "target/now", "velero"), ours);
        assert_eq!(claim("a/target/now", "a/child", "", "velero"), ours);
        assert_eq!(claim("a/target/now", "", "target/now", "op/c"), ours);
        assert_eq!(claim("a/target/now", "", "target/now", "kubectl"), Claim::Presumed);
        assert_eq!(
            claim("a/target/now", "a/other", "target/now", "kubectl"),
            Claim::Presumed
        );
        assert_eq!(claim("a/target/now", "a/other", "", "kubectl"), Claim::Unclaimed);
    }

    #[test]
    fn what_was_restored_or_has_lost_a_mark_is_still_known() {
        assert_eq!(claim("a/target/old", "a/child", "", "velero"), Claim::Returning);
        assert_eq!(
            claim("a/target/old", "a/child", "target/old", "velero"),
            Claim::Returning
        );
        assert_eq!(claim("a/target/old", "", "", "velero"), Claim::Presumed);
        assert_eq!(claim("", "a/child", "", "velero"), Claim::Presumed);
        assert_eq!(claim("", "", "", "op/c"), Claim::Presumed);
        assert_eq!(claim("", "", "target/now", "manager"), Claim::Presumed);
    }

    #[test]
    fn the_rest_are_strangers() {
        assert_eq!(claim("", "", "", "kubectl"), Claim::Unclaimed);
        let original = Key::new(Some("b"), "target");
        assert_eq!(
            claim("b/target/x", "b/child", "", "velero"),
            Claim::CopiedFrom(original)
        );
        for taken in [
            claim("b/target/x", "a/child", "", "op/c"),
            claim("a/rival/x", "a/child", "", "op/c"),
            claim("a/target/now", "a/child", "rival/x", "op/c"),
        ] {
            assert!(matches!(taken, Claim::Taken(_)), "{taken:?}");
        }
    }
}
