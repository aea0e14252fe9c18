//! Finalizers, and the author's code that releases each.

use kubewright_internal::description::is_dns_label;

use super::Setup;
use crate::author::{Handler, Reconciler};

/// The garbage collector acts on these.
const RESERVED: [&str; 2] = ["foregroundDeletion", "orphan"];

impl<R: Reconciler> Setup<R> {
    /// Adds the finalizer `<domain>/<operator>-<name>` before the first `reconcile`, and runs `cleanup` when the Target
    /// is deleted. Only `Outcome::done()` releases it. Several cleanups run in the reverse of this order.
    ///
    /// Children need none. The name is stored on objects: if you rename it, the old one is never removed.
    /// `plan` skips a controller that has one, unless it calls [`allow_plan`](Self::allow_plan).
    pub fn finalizer(&mut self, name: &str, cleanup: impl for<'a> Handler<'a, R>) -> &mut Self {
        let finalizer = self.declarations.identity.finalizer(name);
        if !is_dns_label(name) || self.handles.finalizers.contains(&finalizer) {
            self.problem(format!(
                "the finalizer `{name}` must be unique, and lowercase letters, digits and dashes with no domain"
            ));
        }
        self.add_cleanup(finalizer, cleanup)
    }

    /// Like [`finalizer`](Self::finalizer), with the whole name. Use it for the one that an earlier operator has put on
    /// the Targets, so that either operator can release it.
    pub fn finalizer_named(&mut self, finalizer: &str, cleanup: impl for<'a> Handler<'a, R>) -> &mut Self {
        let is_taken = RESERVED.contains(&finalizer) || self.handles.finalizers.iter().any(|other| other == finalizer);
        if is_taken || !is_qualified_name(finalizer) {
            self.problem(format!(
                "the finalizer `{finalizer}` must be unique, and a name such as `example.com/finalizer`"
            ));
        }
        self.add_cleanup(finalizer.to_owned(), cleanup)
    }

    fn add_cleanup(&mut self, finalizer: String, cleanup: impl for<'a> Handler<'a, R>) -> &mut Self {
        // Children need no cleanup, so this one is for something that `reconcile` makes by itself.
        self.reaches_outside = true;
        self.handles.finalizers.push(finalizer);
        self.cleanups.push(Box::new(cleanup));
        self
    }
}

/// The form of a label's key, which a finalizer has too.
fn is_qualified_name(text: &str) -> bool {
    let (has_good_domain, name) = match text.split_once('/') {
        Some((domain, name)) => (domain.split('.').all(is_dns_label), name),
        None => (true, text),
    };
    has_good_domain && is_dns_label(&name.to_ascii_lowercase().replace(['.', '_'], "-"))
}
