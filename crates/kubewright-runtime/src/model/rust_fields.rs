//! Asks a Rust type which fields it has, without a value of it.

use std::cell::RefCell;
use std::iter::once;

use serde::de::value::{Error, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};

use super::spelling;

/// `None` if `T` does not name its fields, as one with a flattened field does not.
pub(crate) fn has_a_status<T: DeserializeOwned>() -> Option<bool> {
    let found = RefCell::default();
    // It always fails, having noted what it was asked for.
    let _ = T::deserialize(Walk {
        rest: "",
        found: &found,
    });
    match found.into_inner() {
        PathEnd::Struct(fields) => Some(fields.contains(&"status")),
        PathEnd::Unknown | PathEnd::Mistake(_) => None,
    }
}

/// Why `T` cannot have a field such as `spec.containers[web].image`. The keys of a map could be any, and so can the
/// fields of a struct that does not name them.
pub(crate) fn mistake_in<T: DeserializeOwned>(path: &str) -> Option<String> {
    let (rest, found) = (format!(".{path}"), RefCell::default());
    let _ = T::deserialize(Walk {
        rest: &rest,
        found: &found,
    });
    match found.into_inner() {
        PathEnd::Mistake(mistake) => Some(mistake),
        PathEnd::Unknown | PathEnd::Struct(_) => None,
    }
}

#[derive(Default)]
enum PathEnd {
    #[default]
    Unknown,
    Struct(&'static [&'static str]),
    Mistake(String),
}

/// A document that has only the parts which a path leads through.
#[derive(Clone, Copy)]
struct Walk<'a> {
    rest: &'a str,
    found: &'a RefCell<PathEnd>,
}

impl Walk<'_> {
    fn end<T>(self, arrival: PathEnd) -> Result<T, Error> {
        self.found.replace(arrival);
        Err(Error::custom("there is no value"))
    }

    /// The next name or `[key]`, and the walk after it.
    fn step(&self) -> Option<(&str, Self)> {
        let (name, rest) = match self.rest.strip_prefix('[') {
            Some(inner) => inner.split_once(']')?,
            None => {
                let text = self.rest.strip_prefix('.')?;
                text.split_at(text.find(['.', '[']).unwrap_or(text.len()))
            }
        };
        Some((name, Self { rest, ..*self }))
    }

    fn at_a_plain_value<T>(self) -> Result<T, Error> {
        self.end(match self.rest {
            "" => PathEnd::Unknown,
            rest => PathEnd::Mistake(format!("what comes before `{rest}` has no parts")),
        })
    }
}

impl IntoDeserializer<'_, Error> for Walk<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! plain_values {
    ($($method:ident)*) => {
        $(fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
            self.at_a_plain_value()
        })*
    };
}

impl<'de> Deserializer<'de> for Walk<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.step() {
            _ if self.rest.is_empty() => self.end(PathEnd::Struct(fields)),
            Some((name, rest)) if fields.contains(&name) => visitor.visit_map(MapDeserializer::new(once((name, rest)))),
            step => {
                let name = step.map_or(self.rest, |(name, _)| name);
                self.end(PathEnd::Mistake(spelling::correction(name, fields)))
            }
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.step() {
            _ if self.rest.is_empty() => self.end(PathEnd::Unknown),
            Some((_, rest)) if self.rest.starts_with('[') => visitor.visit_seq(SeqDeserializer::new(once(rest))),
            _ => self.end(PathEnd::Mistake(format!(
                "what comes before `{}` is a list; add the item's name, as in `containers[web]`",
                self.rest
            ))),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        self.end(PathEnd::Unknown)
    }

    plain_values! {
        deserialize_bool deserialize_i32 deserialize_i64 deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
        deserialize_f64 deserialize_str deserialize_string
    }

    serde::forward_to_deserialize_any! {
        i8 i16 f32 char bytes byte_buf unit unit_struct tuple tuple_struct map enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::core::DynamicObject;

    use super::*;

    #[test]
    fn a_path_is_checked_as_far_as_the_type_names_its_fields() {
        for good in [
            "spec.paused",
            "spec.template.spec.containers",
            "spec.template.spec.containers[a.b].resources.limits.cpu",
            "spec[strategy].rollingUpdate.maxSurge",
            "metadata.labels.app.kubernetes.io/name",
        ] {
            assert_eq!(mistake_in::<Deployment>(good), None, "{good}");
        }
        for (bad, words) in [
            ("spec.replcias", "write `replicas`"),
            ("spec.min_ready_seconds", "write `minReadySeconds`"),
            ("spec.template.spec.containers[web].resource", "write `resources`"),
            ("spec.template.spec.containers.image", "is a list"),
            ("spec.paused.now", "has no parts"),
            ("spec.template.spec.containers[web", "is a list"),
            (".spec", "one of apiVersion, kind"),
            ("", "one of apiVersion, kind"),
        ] {
            let mistake = mistake_in::<Deployment>(bad).unwrap_or_default();
            assert!(mistake.contains(words), "{bad}: {mistake}");
        }
        assert_eq!(mistake_in::<DynamicObject>("any.thing"), None);
        assert_eq!(has_a_status::<Deployment>(), Some(true));
        assert_eq!(has_a_status::<ConfigMap>(), Some(false));
        assert_eq!(has_a_status::<DynamicObject>(), None);
    }
}
