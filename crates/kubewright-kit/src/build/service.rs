use k8s_openapi::api::core::v1::Service;

use super::sealed::Sealed;

/// Changes a Service.
pub trait ServiceExt: Sealed {
    /// Selects only the pods that have this label too, such as the one that marks a primary.
    #[must_use]
    fn with_selector(self, label: &str, value: &str) -> Self;
}

impl ServiceExt for Service {
    fn with_selector(mut self, label: &str, value: &str) -> Self {
        let selector = self.spec.get_or_insert_default().selector.get_or_insert_default();
        selector.insert(label.to_owned(), value.to_owned());
        self
    }
}
