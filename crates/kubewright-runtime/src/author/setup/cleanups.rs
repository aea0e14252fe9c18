//! Finalizers, and the author's code that releases each.

use kubewright_internal::description::is_dns_label;

use super::Setup;
use crate::author::{Handler, Reconciler};

/// The garbage collector acts on these.
const RESERVED: [&str; 2] = ["foregroundDeletion", "orphan"];

/// # Cleanup
impl<R: Reconciler> Setup<R> {
    /// Adds the finalizer `<domain>/<operator>-<name>` before the first `reconcile`, and runs `cleanup` when the Target
    /// is deleted. Only `Outcome::done()` releases it. Several cleanups run in the reverse of this order.
    ///
    /// Children need none. The name is stored on Targets, so a release that drops or renames it gives the old one to
    /// [`retired_finalizer`](Self::retired_finalizer).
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

    /// Declares a [`finalizer`](Self::finalizer) that an earlier release had. It is removed from every Target, with no cleanup.
    pub fn retired_finalizer(&mut self, name: &str) -> &mut Self {
        if !is_dns_label(name) {
            self.problem(format!(
                "the retired finalizer `{name}` must be the name that `finalizer` was given; a whole name goes to `retired_finalizer_named`"
            ));
            return self;
        }
        self.retired_finalizer_named(&self.declarations.identity.finalizer(name))
    }

    /// Like [`retired_finalizer`](Self::retired_finalizer), with the whole name.
    pub fn retired_finalizer_named(&mut self, finalizer: &str) -> &mut Self {
        let is_the_runtimes = finalizer == self.declarations.identity.children_finalizer(&self.name);
        if RESERVED.contains(&finalizer) || is_the_runtimes || !is_qualified_name(finalizer) {
            self.problem(format!(
                "the retired finalizer `{finalizer}` must be that of a cleanup, such as `example.com/finalizer`"
            ));
        }
        self.handles.retired_finalizers.push(finalizer.to_owned());
        self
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
