//! What `kubewright-outside` needs of a setup, and authors do not.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::Setup;
use crate::author::logic::OutsideChildren;
use crate::author::reconciler::sealed::Seal;
use crate::author::{Handler, Pass, Reconciler};
use crate::model::{Outcome, Result};

/// For children that are no objects in a cluster.
pub trait SetupExtensions<R: Reconciler> {
    /// The name and the domain of the operator.
    fn operator(&self) -> (&str, &str);

    /// The whole name of the [`finalizer`](Setup::finalizer) for a cleanup of this name.
    fn finalizer_name(&self, name: &str) -> String;

    /// Adds children that are no objects in a cluster, with a [`finalizer`](Setup::finalizer) of this name. Their cleanup comes after
    /// all others. They must make each write through [`Pass::effect`], as `plan` runs their code.
    fn outside_children(&mut self, name: &str, children: Arc<dyn OutsideChildren<R::Target>>) -> &mut Self;

    /// Adds another controller, unless the operator has a companion of this name. It is for a library whose handle needs one.
    fn companion<C: Reconciler>(&mut self, name: &str, new: impl FnOnce(&mut Setup<C>) -> C + 'static) -> &mut Self;
}

impl<R: Reconciler> SetupExtensions<R> for Setup<R> {
    fn operator(&self) -> (&str, &str) {
        let identity = &self.declarations.identity;
        (&identity.name, &identity.domain)
    }

    fn finalizer_name(&self, name: &str) -> String {
        self.declarations.identity.finalizer(name)
    }

    fn outside_children(&mut self, name: &str, children: Arc<dyn OutsideChildren<R::Target>>) -> &mut Self {
        let reaches_outside = self.reaches_outside;
        self.finalizer(name, CleanUp(children.clone()));
        self.reaches_outside = reaches_outside;
        // Cleanups run from the last to the first.
        let place = self.outside_children.len();
        self.handles.finalizers[place..].rotate_right(1);
        self.cleanups[place..].rotate_right(1);
        self.outside_children.push(children);
        self.handles.plannable_cleanups = self.outside_children.len();
        self
    }

    fn companion<C: Reconciler>(&mut self, name: &str, new: impl FnOnce(&mut Setup<C>) -> C + 'static) -> &mut Self {
        let own_name = name.to_owned();
        let build = move |declarations, id| {
            let mut setup = Setup::new(declarations, id, &own_name);
            let reconciler = new(&mut setup);
            setup.finish(reconciler)
        };
        self.companions.push((name.to_owned(), Box::new(build)));
        self
    }
}

struct CleanUp<T>(Arc<dyn OutsideChildren<T>>);

impl<'a, R: Reconciler> Handler<'a, R> for CleanUp<R::Target> {
    fn call(&self, _: &'a R, _: &'a R::Target, pass: &'a Pass<R::Target>, _: Seal) -> BoxFuture<'a, Result<Outcome>> {
        let children = self.0.clone();
        Box::pin(async move { children.clean_up(pass).await.map(|()| Outcome::done()) })
    }
}
