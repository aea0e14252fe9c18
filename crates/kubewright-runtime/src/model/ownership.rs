//! Whose a child is.
//!
//! Our label only decides which objects are watched. It proves nothing, because others copy labels: a Service's
//! Endpoints get all of the Service's. Three marks say more. The owner annotation names the Target, the controller
//! reference names it again wherever one is legal, and the child annotation names the child itself, so that it does not
//! fit a copy. Deleting takes more proof than writing does.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{Estate, Heir, Identity, Key, KindInfo, Lineage, Meta, Object, OwnerAnnotation};

/// A Target, as one controller owns children for it.
#[derive(Clone, Copy)]
pub(crate) struct Owner<'a> {
    pub(crate) identity: &'a Identity,
    /// The controller's field manager.
    pub(crate) manager: &'a str,
    pub(crate) lineage: &'a Lineage,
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
pub(crate) enum Ownership {
    /// We made it, in this place, for this very Target. Nothing else is ever pruned.
    Ours { retained: bool },
    /// We made it, in this place, for an earlier Target of this name. It has been restored, or was orphaned.
    Returning,
    /// Some mark points to the Target. That is enough if the author's code asks for the object by its name.
    Presumed,
    /// It was copied or restored from the child of this Target, which has the same name in another namespace.
    CopiedFrom(Key),
    /// Nobody controls it.
    Unowned,
    /// It belongs to the owner that this names.
    Taken(String),
}

impl Ownership {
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
enum ControllerRef {
    Nobody,
    Target,
    /// An object of the Target's kind and name, with another uid.
    Namesake,
    Other(String),
}

/// Where an object was when we last wrote it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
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
    pub(crate) fn owner_annotation(&self, retained: bool, step: Option<&str>) -> OwnerAnnotation {
        OwnerAnnotation {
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
        self.controller_of(child, meta) == ControllerRef::Target
    }

    /// `meta` is the child's. The caller passes it because decoding it again would cost time.
    pub(crate) fn ownership(&self, kind: &KindInfo, child: &Object, meta: &Meta) -> Ownership {
        let controller = match self.controller_of(&child.key, meta) {
            ControllerRef::Other(name) => return Ownership::Taken(name),
            controller => controller,
        };
        let position = self.position_of(kind, child, meta);
        let Some(owner_annotation) = meta.owner_annotation(self.identity) else {
            let has_a_mark = position == Position::Here || controller != ControllerRef::Nobody;
            return if has_a_mark {
                Ownership::Presumed
            } else {
                Ownership::Unowned
            };
        };
        if owner_annotation.origin.as_deref() != self.origin {
            let origin = owner_annotation.origin.as_deref().unwrap_or("this cluster");
            return Ownership::Taken(format!(
                "{} {} of {origin}",
                owner_annotation.kind,
                owner_annotation.owner()
            ));
        }
        let heir = self.heir_of(&owner_annotation.controller, kind);
        let is_this_controllers = heir != Heir::No && *owner_annotation.kind == *self.kind.qualified;
        let names_target = is_this_controllers && owner_annotation.owner() == *self.key;
        match position {
            Position::Here if names_target && heir == Heir::Possibly => Ownership::Presumed,
            Position::Here if names_target => match owner_annotation.uid {
                _ if controller == ControllerRef::Namesake => Ownership::Returning,
                None => Ownership::Ours { retained: true },
                Some(uid) if *uid == *self.object.uid => Ownership::Ours { retained: false },
                Some(_) => Ownership::Returning,
            },
            Position::Unknown if names_target => Ownership::Presumed,
            _ if is_this_controllers && controller == ControllerRef::Target => Ownership::Presumed,
            Position::Elsewhere if names_target => Ownership::Unowned,
            Position::Elsewhere | Position::Unknown
                if is_this_controllers && owner_annotation.name == self.key.name() =>
            {
                Ownership::CopiedFrom(owner_annotation.owner())
            }
            _ => Ownership::Taken(format!(
                "{} {} (controller {})",
                owner_annotation.kind,
                owner_annotation.owner(),
                owner_annotation.controller
            )),
        }
    }

    /// Whether the children of this kind that `manager` has marked are this controller's.
    fn heir_of(&self, manager: &str, kind: &KindInfo) -> Heir {
        if manager == self.manager {
            return Heir::Surely;
        }
        let Some(controller) = self.identity.controller_of(manager) else {
            return Heir::No;
        };
        match self
            .lineage
            .heir_of(controller, &Estate::Children(kind.qualified.clone()))
        {
            // Whoever inherits them, they are to go now.
            Heir::Possibly if self.is_in_cluster && self.object.terminating => Heir::Surely,
            heir => heir,
        }
    }

    /// The field managers under which another release has written a child that is ours.
    pub(crate) fn former_managers(&self, child: &Object, meta: &Meta) -> Vec<String> {
        let mut managers = child.managers();
        managers.retain(|manager| {
            let controller = self.identity.controller_of(manager);
            controller.is_some_and(|name| !self.lineage.all_names.contains(name))
        });
        managers.extend(meta.owner_annotation(self.identity).map(|it| it.controller));
        managers.retain(|manager| manager != self.manager && self.identity.is_field_manager(manager));
        managers
    }

    fn controller_of(&self, child: &Key, meta: &Meta) -> ControllerRef {
        let mut references = meta.owner_references.iter();
        let Some(reference) = references.find(|reference| reference.controller == Some(true)) else {
            return ControllerRef::Nobody;
        };
        let is_legal = self.can_be_referenced_by(child);
        match *reference.uid == *self.object.uid {
            true if is_legal => ControllerRef::Target,
            true => ControllerRef::Nobody,
            false if is_legal && self.is_named_by(reference) => ControllerRef::Namesake,
            false => ControllerRef::Other(format!("{} {}", reference.kind, reference.name)),
        }
    }

    fn position_of(&self, kind: &KindInfo, child: &Object, meta: &Meta) -> Position {
        match meta.annotations.get(&self.identity.child_annotation) {
            Some(position) if *position == kind.child_annotation(&child.key) => Position::Here,
            Some(_) => Position::Elsewhere,
            // Release 0.1.0 wrote no such annotation. Whoever makes a copy becomes the manager of all its fields.
            None if child.managers().iter().any(|it| self.heir_of(it, kind) == Heir::Surely) => Position::Here,
            None => Position::Unknown,
        }
    }
}

impl fmt::Display for Ownership {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ours { .. } | Self::Returning | Self::Presumed => f.write_str("is ours"),
            Self::CopiedFrom(original) => write!(f, "is a copy of a child of {original}"),
            Self::Unowned => f.write_str("does not belong to this object"),
            Self::Taken(owner) => write!(f, "belongs to {owner}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::{ConfigMap, Pod};
    use serde_json::{Value, json};

    use super::*;

    /// How the Pod `a/target`, whose uid is `now`, owns the ConfigMap `a/child`. An empty text is an absent mark.
    fn ownership(owner_annotation: &str, position: &str, reference: &str, manager: &str) -> Ownership {
        let identity = Identity::new("op", "a.b");
        let parse = |metadata: Value| Object::parse(&json!({"metadata": metadata}).to_string(), &identity).unwrap();
        let target = parse(json!({"namespace": "a", "name": "target", "uid": "now"}));
        let entry = json!({"manager": manager, "operation": "Apply", "fieldsV1": {}});
        let mut metadata = json!({"namespace": "a", "name": "child", "managedFields": [entry]});
        if let [namespace, name, uid] = owner_annotation.split('/').collect::<Vec<_>>()[..] {
            let owner_annotation =
                json!({"controller": "op/c", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid});
            metadata["annotations"]["a.b/owner"] = owner_annotation.to_string().into();
        }
        if !position.is_empty() {
            metadata["annotations"]["a.b/child"] = format!("ConfigMap {position}").into();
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
            lineage: &Lineage::default(),
            kind: &KindInfo::of::<Pod>(),
            object: &target,
            is_in_cluster: true,
        };
        owner.ownership(&KindInfo::of::<ConfigMap>(), &child, &child.meta())
    }

    #[test]
    fn only_an_original_that_names_this_very_target_may_be_pruned() {
        let ours = Ownership::Ours { retained: false };
        assert_eq!(ownership("a/target/now", "a/child", "target/now", "velero"), ours);
        assert_eq!(ownership("a/target/now", "a/child", "", "velero"), ours);
        assert_eq!(ownership("a/target/now", "", "target/now", "op/c"), ours);
        assert_eq!(
            ownership("a/target/now", "", "target/now", "kubectl"),
            Ownership::Presumed
        );
        assert_eq!(
            ownership("a/target/now", "a/other", "target/now", "kubectl"),
            Ownership::Presumed
        );
        assert_eq!(ownership("a/target/now", "a/other", "", "kubectl"), Ownership::Unowned);
    }

    #[test]
    fn what_was_restored_or_has_lost_a_mark_is_still_known() {
        assert_eq!(ownership("a/target/old", "a/child", "", "velero"), Ownership::Returning);
        assert_eq!(
            ownership("a/target/old", "a/child", "target/old", "velero"),
            Ownership::Returning
        );
        assert_eq!(ownership("a/target/old", "", "", "velero"), Ownership::Presumed);
        assert_eq!(ownership("", "a/child", "", "velero"), Ownership::Presumed);
        assert_eq!(ownership("", "", "", "op/c"), Ownership::Presumed);
        assert_eq!(ownership("", "", "target/now", "manager"), Ownership::Presumed);
    }

    #[test]
    fn the_rest_are_strangers() {
        assert_eq!(ownership("", "", "", "kubectl"), Ownership::Unowned);
        let original = Key::new(Some("b"), "target");
        assert_eq!(
            ownership("b/target/x", "b/child", "", "velero"),
            Ownership::CopiedFrom(original)
        );
        for taken in [
            ownership("b/target/x", "a/child", "", "op/c"),
            ownership("a/rival/x", "a/child", "", "op/c"),
            ownership("a/target/now", "a/child", "rival/x", "op/c"),
        ] {
            assert!(matches!(taken, Ownership::Taken(_)), "{taken:?}");
        }
    }
}
