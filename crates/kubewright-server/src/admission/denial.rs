use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

/// Why a request is refused. kubectl prints field errors as it prints the API server's own.
///
/// `?` makes one from any error, which is reported as the webhook's failure and not as the user's mistake.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Denial {
    causes: Vec<Cause>,
    internal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
struct Cause {
    #[serde(skip_serializing_if = "String::is_empty")]
    field: String,
    reason: &'static str,
    message: String,
}

impl Denial {
    /// A refusal that is about no one field.
    pub fn new(message: impl Into<String>) -> Self {
        Self::field("", "FieldValueForbidden", message.into())
    }

    /// `field`, such as `spec.image`, has a bad value. The value is shown, so do not pass a secret.
    pub fn invalid(field: &str, value: impl Serialize, message: impl fmt::Display) -> Self {
        let value = serde_json::to_string(&value).unwrap_or_default();
        Self::field(field, "FieldValueInvalid", format!("Invalid value: {value}: {message}"))
    }

    /// `field` must be set.
    pub fn required(field: &str, message: impl fmt::Display) -> Self {
        Self::field(field, "FieldValueRequired", format!("Required value: {message}"))
    }

    /// `field` may not be set, or may not change.
    pub fn forbidden(field: &str, message: impl fmt::Display) -> Self {
        Self::field(field, "FieldValueForbidden", format!("Forbidden: {message}"))
    }

    /// Reports several problems at once, or admits if there are none.
    pub fn all(denials: impl IntoIterator<Item = Self>) -> Result<(), Self> {
        let joined = denials.into_iter().reduce(|mut all, next| {
            all.causes.extend(next.causes);
            Self {
                internal: all.internal || next.internal,
                ..all
            }
        });
        joined.map_or(Ok(()), Err)
    }

    pub(crate) fn field(field: &str, reason: &'static str, message: String) -> Self {
        Self {
            causes: vec![Cause {
                field: field.to_owned(),
                reason,
                message,
            }],
            internal: false,
        }
    }

    pub(crate) fn internal(message: String) -> Self {
        Self {
            internal: true,
            ..Self::new(message)
        }
    }

    pub(crate) fn is_internal(&self) -> bool {
        self.internal
    }

    /// The `Status` of an admission response.
    pub(crate) fn status(&self, group: &str, kind: &str, name: &str) -> Value {
        if self.internal || self.causes.iter().any(|cause| cause.field.is_empty()) {
            let (code, reason) = if self.internal {
                (500, "InternalError")
            } else {
                (403, "Forbidden")
            };
            return json!({"status": "Failure", "code": code, "reason": reason, "message": self.to_string()});
        }
        let qualified = if group.is_empty() {
            kind.to_owned()
        } else {
            format!("{kind}.{group}")
        };
        json!({
            "status": "Failure",
            "code": 422,
            "reason": "Invalid",
            "message": format!("{qualified} {name:?} is invalid: {self}"),
            "details": {"group": group, "kind": kind, "name": name, "causes": self.causes},
        })
    }
}

impl<E: std::error::Error> From<E> for Denial {
    fn from(error: E) -> Self {
        Self::internal(error.to_string())
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.causes
            .iter()
            .enumerate()
            .try_for_each(|(index, Cause { field, message, .. })| {
                let separator = if index > 0 { "; " } else { "" };
                let colon = if field.is_empty() { "" } else { ": " };
                write!(f, "{separator}{field}{colon}{message}")
            })
    }
}
