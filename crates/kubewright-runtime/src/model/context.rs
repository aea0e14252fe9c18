use std::fmt::Display;

use super::error::{Error, Result};

/// Says what was being done when something failed, or was absent.
///
/// ```
/// use kubewright_runtime::Context;
///
/// let error = "x".parse::<u16>().context("cannot read the port").unwrap_err();
/// assert_eq!(error.to_string(), "cannot read the port: invalid digit found in string");
/// ```
pub trait Context<T> {
    /// See [`Error::context`]. For `None`, this text is the whole error.
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| error.into().context(doing))
    }
}

impl<T> Context<T> for Option<T> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.ok_or_else(|| doing.to_string().into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ApiError, ErrorClass};

    #[test]
    fn a_context_changes_nothing_but_the_text() {
        let refused: Result<(), _> = Err(ApiError::new(ErrorClass::Immutable, "refused"));
        let error = refused.context("inner").context("outer").unwrap_err().adding("mend it");
        assert_eq!(error.to_string(), "outer: inner: refused; mend it");
        assert!(error.is_terminal() && error.is_hopeless());
        assert_eq!(error.reason_text(), "ImmutableField");

        let wait = Error::waiting("NoKey", "it is absent").context("the key").into_wait();
        assert_eq!(wait.unwrap().waiting.unwrap().message, "the key: it is absent");
        assert_eq!(None::<u8>.context("no port").unwrap_err().to_string(), "no port");
    }
}
