use std::fmt::{self, Display};

/// Why an operator cannot start or go on. The message names the cause and the fix.
#[derive(Clone, Debug)]
pub struct OperatorError(String);

impl OperatorError {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self(cause.to_string())
    }
}

impl Display for OperatorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for OperatorError {}
