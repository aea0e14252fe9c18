//! The Rust types of a schema, before they are written out.

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum FieldType {
    Bool,
    I32,
    I64,
    Number,
    Text,
    IntOrString,
    ObjectMeta,
    ObjectReference,
    /// Any JSON, null included.
    Any,
    List(Box<FieldType>),
    Map(Box<FieldType>),
    Nullable(Box<FieldType>),
    Named(String),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Presence {
    Required,
    /// It is required, but an object may leave it to this default, which is JSON.
    Defaulted(String),
    Optional,
    /// It is optional, and a null in it is kept, so null and absence must be told apart.
    OptionalOrNull,
    /// It takes every field that the schema keeps without naming it.
    Rest,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Field {
    pub(super) in_json: String,
    pub(super) in_rust: String,
    pub(super) description: String,
    pub(super) value: FieldType,
    pub(super) presence: Presence,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub(super) in_json: String,
    pub(super) in_rust: String,
    pub(super) is_default: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Shape {
    Struct(Vec<Field>),
    Enum(Vec<Variant>),
    /// It is the same as this earlier type. A CRD may repeat a pod template many times, and each copy is slow to compile.
    Alias(String),
}

pub(super) struct Item {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) shape: Shape,
}

/// One version of a kind.
pub(super) struct Model {
    /// The name of the type of a whole object.
    pub(super) name: String,
    /// Its fields, without `apiVersion`, `kind` and `metadata`.
    pub(super) fields: Vec<Field>,
    pub(super) items: Vec<Item>,
}
