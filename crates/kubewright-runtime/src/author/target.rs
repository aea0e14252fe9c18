//! What a controller can be responsible for. Those that no cluster stores live in a cache that we fill ourselves, so
//! every kind of Target goes through the same queue and pass.

use std::ops::Deref;

use kube::core::DynamicObject;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use self::sealed::{OpaqueKind, Sealed, TargetType};
use crate::model::{Key, Kind, KindInfo};

/// Any [`Kind`], [`Dynamic`], [`Singleton`] or [`External`].
pub trait Target: DeserializeOwned + Send + Sync + 'static + sealed::Sealed {}

impl<T: DeserializeOwned + Send + Sync + 'static + sealed::Sealed> Target for T {}

pub(super) mod sealed {
    /// What a Target's Rust type says about where the Targets come from.
    pub enum TargetType {
        Kind(Box<OpaqueKind>),
        Dynamic,
        Singleton,
        External,
    }

    /// It keeps a private type out of the signature of a public trait.
    pub struct OpaqueKind(pub(crate) crate::model::KindInfo);

    // The advice is here, because this is the bound that the compiler reports.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be a controller's Target",
        note = "use a Kubernetes kind (not its `Spec`), `Dynamic`, `Singleton` or `External<T>`"
    )]
    pub trait Sealed {
        fn target_type() -> TargetType;
    }
}

#[diagnostic::do_not_recommend]
impl<K: Kind> Sealed for K {
    fn target_type() -> TargetType {
        TargetType::Kind(Box::new(OpaqueKind(KindInfo::of::<K>())))
    }
}

/// The Target of a controller that has just one thing to look after. It runs once at the start, and whatever it owns or
/// reads wakes that one key.
#[derive(Clone, Debug, Deserialize)]
#[non_exhaustive]
pub struct Singleton {}

impl Singleton {
    /// Its key, for [`Setup::wake_on`](crate::Setup::wake_on).
    pub fn key() -> Key {
        Key::new(None, "singleton")
    }
}

impl Sealed for Singleton {
    fn target_type() -> TargetType {
        TargetType::Singleton
    }
}

/// An item of a system outside Kubernetes, from [`Setup::source`](crate::Setup::source). It dereferences to `T`.
#[derive(Clone, Debug, Deserialize)]
pub struct External<T> {
    metadata: Name,
    item: T,
}

#[derive(Clone, Debug, Deserialize)]
struct Name {
    name: String,
}

impl<T> External<T> {
    /// The ID that the source gave it.
    pub fn id(&self) -> &str {
        &self.metadata.name
    }
}

impl<T> Deref for External<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.item
    }
}

impl<T> Sealed for External<T> {
    fn target_type() -> TargetType {
        TargetType::External
    }
}

/// A Target whose kind is known only at run time, from [`Setup::target_kind`](crate::Setup::target_kind).
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Dynamic(DynamicObject);

impl Deref for Dynamic {
    type Target = DynamicObject;

    fn deref(&self) -> &DynamicObject {
        &self.0
    }
}

impl Sealed for Dynamic {
    fn target_type() -> TargetType {
        TargetType::Dynamic
    }
}
