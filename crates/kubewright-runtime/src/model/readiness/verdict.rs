//! What the rules can say of a child.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    Progressing(String),
    /// It will not become ready by itself.
    Failed(String),
}

impl Readiness {
    /// Of two that are equally bad, the first stays.
    pub(crate) fn or_worse(self, other: Self) -> Self {
        match (&self, &other) {
            (Self::Ready, _) | (Self::Progressing(_), Self::Failed(_)) => other,
            _ => self,
        }
    }

    pub(super) fn stale() -> Self {
        Self::Progressing("its controller has not seen the latest change".into())
    }

    /// For a wait that may never end, as the rules cannot tell a slow controller from one that does not write what they look for.
    pub(super) fn awaiting(what: &str) -> Self {
        Self::Progressing(format!(
            "{what}. If that is as it should be, the operator's author can say when it is ready with the option `ready_when`"
        ))
    }
}
