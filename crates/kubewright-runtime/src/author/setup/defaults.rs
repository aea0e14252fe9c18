//! The handles that need nothing but their type.

use kube::core::object::HasStatus;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Setup;
use crate::author::Reconciler;
use crate::author::handles::{Actions, Notes, Owned, Status, Trigger, Watched};
use crate::model::Kind;
use crate::pass::actions::ActionOptions;

/// A handle that `#[derive(Handles)]` can declare with no attribute. Implement it for a handle that you build from others.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no handle that can be declared from its type alone",
    label = "say how this field is made",
    note = "add `#[handle(expression)]`, in which `setup` can be used, or `#[given]` for a parameter of `new`",
    note = "`Direct` takes `#[direct(\"get\")]`, and `Fields` takes `#[fields]` or `#[fields(target)]`"
)]
pub trait Handle<R: Reconciler> {
    /// Declares it with its defaults.
    fn declare(setup: &mut Setup<R>) -> Self;
}

impl<R: Reconciler, K: Kind> Handle<R> for Owned<K> {
    fn declare(setup: &mut Setup<R>) -> Self {
        setup.owns()
    }
}

impl<R: Reconciler, K: Kind> Handle<R> for Watched<K> {
    fn declare(setup: &mut Setup<R>) -> Self {
        setup.watches()
    }
}

impl<R, S> Handle<R> for Status<S>
where
    R: Reconciler<Target: HasStatus<Status = S>>,
    S: Default + Serialize + DeserializeOwned + JsonSchema,
{
    fn declare(setup: &mut Setup<R>) -> Self {
        setup.status()
    }
}

impl<R: Reconciler> Handle<R> for Notes {
    fn declare(setup: &mut Setup<R>) -> Self {
        setup.notes()
    }
}

impl<R: Reconciler> Handle<R> for Actions {
    fn declare(setup: &mut Setup<R>) -> Self {
        setup.actions(ActionOptions::default())
    }
}

impl<R: Reconciler> Handle<R> for Trigger {
    fn declare(setup: &mut Setup<R>) -> Self {
        setup.trigger()
    }
}
