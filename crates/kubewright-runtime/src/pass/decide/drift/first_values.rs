//! Declared values that are only the first, and give way to what others store.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::Drift;
use super::holders::HolderRole;
use super::path::Path;

#[derive(Clone, Debug)]
pub(crate) struct FirstValue {
    /// As in `webhooks[a.example.com].failurePolicy`.
    pub(crate) field: String,
    pub(crate) yields: Yields,
}

/// To which stored value a declared one gives way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Yields {
    /// To any, even if the declared one has changed since.
    Always,
    /// To one that somebody else has set.
    ToOthers,
    /// To one that a controller has set. An edit with kubectl is undone.
    ToControllers,
}

/// The first values of one child. They are not in the record of declared fields, so what others put there is never tidied away.
#[derive(Default)]
pub(crate) struct FirstValues(Vec<(FirstValue, Path, Value)>);

impl FirstValues {
    /// Takes those of `fields` out of `body` that it has.
    pub(crate) fn take_from(body: &mut Value, fields: &[FirstValue]) -> Self {
        let mut taken = Vec::new();
        for first in fields {
            if let (path, true) = Path::follow(&first.field, body)
                && let Some(value) = path.take_field_from(body)
            {
                // The API server does not serve a CRD whose bundle has no certificate.
                let is_useless = path.ends_in(&["caBundle"]) && !has_a_certificate(&value);
                taken.push((first.clone(), path, if is_useless { Value::Null } else { value }));
            }
        }
        Self(taken)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The values that follow the declaration for as long as they are ours, so that a new one is a change.
    pub(crate) fn followed(&self) -> Vec<&Value> {
        let followed = self.0.iter().filter(|(first, ..)| first.yields != Yields::Always);
        followed.map(|(_, _, value)| value).collect()
    }

    /// The fields in which a person's edit stays.
    pub(crate) fn free_fields(&self) -> Vec<&str> {
        let free = self
            .0
            .iter()
            .filter(|(first, ..)| first.yields != Yields::ToControllers);
        free.map(|(first, ..)| first.field.as_str()).collect()
    }

    /// Whether one of them has been edited by somebody to whom it does not give way.
    pub(crate) fn must_be_put_back(&self, live: &Drift) -> bool {
        self.0.iter().any(|(first, _, declared)| {
            let wanted = live.in_place_of(first, declared);
            match Path::follow(&first.field, &live.live) {
                _ if wanted.is_null() => false,
                (path, true) => {
                    path.of(&live.live) != wanted && !live.holders().at(&path, &live.live).include(&[HolderRole::Us])
                }
                (_, false) => true,
            }
        })
    }

    /// Gives `body` what an apply is to say of each field.
    pub(crate) fn put_into(&self, body: &mut Value, live: Option<&Drift>) {
        for (first, path, value) in &self.0 {
            let value = live.map_or(value, |live| live.in_place_of(first, value));
            if !value.is_null() {
                path.set_field_in(body, value.clone());
            }
        }
    }
}

impl Drift {
    /// Null if the field is to be left out, as it is another's.
    fn in_place_of<'a>(&'a self, first: &FirstValue, declared: &'a Value) -> &'a Value {
        let (mut path, true) = Path::follow(&first.field, &self.live) else {
            return declared;
        };
        let stored = path.of(&self.live);
        let holders = self.holders().at(&path, &self.live);
        if holders.include(&[HolderRole::Us]) {
            return if first.yields == Yields::Always {
                stored
            } else {
                declared
            };
        }
        let is_a_controllers = holders.0.iter().any(|holder| {
            matches!(holder.role, HolderRole::Keeper | HolderRole::Editor) && !holder.manager.starts_with("kubectl")
        });
        if stored == declared || (first.yields == Yields::ToControllers && !is_a_controllers) {
            return declared;
        }
        // What an apply leaves out of a value that is one piece is removed.
        path.0.pop();
        match self.holders().at(&path, &self.live).is_atomic() {
            true => stored,
            false => &Value::Null,
        }
    }
}

fn has_a_certificate(bundle: &Value) -> bool {
    let text: String = bundle.as_str().unwrap_or_default().split_whitespace().collect();
    let pem = STANDARD.decode(text).unwrap_or_default();
    String::from_utf8_lossy(&pem).contains("-----BEGIN")
}
