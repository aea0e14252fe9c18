//! A type's `Deserialize`, without the type.

use std::cell::Cell;
use std::iter::once;

use kubewright_schema::Step;
use serde::de::value::{Error, MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde_json::{Value, json};

/// Why a document cannot be read.
#[derive(Clone, PartialEq)]
pub(super) struct Refusal {
    /// As in `spec.ports[0].name`. serde loses track inside a flattened struct and most enums, so it may end early.
    pub(super) path: String,
    pub(super) message: String,
}

#[derive(Clone, Copy)]
pub(super) struct Reader {
    read: fn(Value) -> Option<Refusal>,
    follow: fn(Trail<'_>),
}

impl Reader {
    pub(super) fn of<K: DeserializeOwned>() -> Self {
        Self {
            read: |document| {
                let error = serde_path_to_error::deserialize::<_, K>(document).err()?;
                Some(Refusal {
                    path: error.path().to_string(),
                    message: error.into_inner().to_string(),
                })
            },
            follow: |trail| drop(K::deserialize(trail)),
        }
    }

    /// `document` needs no metadata.
    pub(super) fn refusal(self, mut document: Value) -> Option<Refusal> {
        document["metadata"] = json!({});
        (self.read)(document)
    }

    /// The names that the struct at the end of `steps` reads, aliases included. It is empty if serde does not say.
    pub(super) fn field_names(self, steps: &[Step]) -> &'static [&'static str] {
        let names = Cell::new(&[][..]);
        (self.follow)(Trail { steps, names: &names });
        names.get()
    }
}

/// A document that leads to one struct, and notes the names of the fields that it reads, aliases included.
#[derive(Clone, Copy)]
struct Trail<'a> {
    steps: &'a [Step],
    names: &'a Cell<&'static [&'static str]>,
}

impl IntoDeserializer<'_, Error> for Trail<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Trail<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let (step, steps) = self
            .steps
            .split_first()
            .ok_or_else(|| Error::custom("the trail ends"))?;
        let rest = Self { steps, ..self };
        match step.key() {
            Some(key) => visitor.visit_map(MapDeserializer::new(once((key, rest)))),
            None => visitor.visit_seq(SeqDeserializer::new(once(rest))),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        if self.steps.is_empty() {
            self.names.set(names);
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error> {
        let [Step::Field { name, .. }, steps @ ..] = self.steps else {
            return self.deserialize_any(visitor);
        };
        visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(once((
            name.as_str(),
            Self { steps, ..self },
        )))))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple tuple_struct
        map identifier ignored_any
    }
}
