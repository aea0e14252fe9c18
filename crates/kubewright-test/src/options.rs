//! What an author can tell both `Sweep` and `Explore`.

use std::rc::Rc;

use anyhow::Context;
use futures::future::LocalBoxFuture;
use kubewright::Operator;
use serde_json::Value;

use crate::{Cluster, Result};

/// The note of an outside resource has its ID and a random token.
const OUTSIDE_NOTES: &str = "/note.outside.";

/// An author's function of the name of a namespace.
pub(crate) type InNamespace<T> = Box<dyn Fn(&str) -> LocalBoxFuture<'static, Result<T>>>;

pub(crate) fn in_namespace<T>(function: impl AsyncFn(&str) -> Result<T> + 'static) -> InNamespace<T> {
    let function = Rc::new(function);
    Box::new(move |namespace| {
        let (function, namespace) = (function.clone(), namespace.to_owned());
        Box::pin(async move { function(&namespace).await })
    })
}

pub(crate) struct Options {
    pub(crate) cluster: Cluster,
    pub(crate) operator: Box<dyn Fn() -> Operator>,
    /// The release before it, which only `Explore` takes.
    pub(crate) earlier: Option<Box<dyn Fn() -> Operator>>,
    pub(crate) flags: Vec<String>,
    pub(crate) ignored: Vec<String>,
    /// What an outside system holds.
    pub(crate) outside: Option<InNamespace<Value>>,
    pub(crate) serial: bool,
}

impl Options {
    pub(crate) fn new(cluster: &Cluster, operator: impl Fn() -> Operator + 'static) -> Self {
        Self {
            cluster: cluster.clone(),
            operator: Box::new(operator),
            earlier: None,
            flags: Vec::new(),
            ignored: vec![OUTSIDE_NOTES.to_owned()],
            outside: None,
            serial: false,
        }
    }

    /// Null if there is no outside system.
    pub(crate) async fn outside_state(&self, namespace: &str) -> Result<Value> {
        match &self.outside {
            Some(state) => state(namespace).await.context("cannot read the outside system"),
            None => Ok(Value::Null),
        }
    }

    pub(crate) fn ignores(&self, path: &str) -> bool {
        self.ignored.iter().any(|part| path.contains(part))
    }
}

/// The methods of a builder whose `Options` are in this field. A trait would make every author import it.
macro_rules! option_methods {
    ($($field:ident).+) => {
        /// Adds a flag for the operator.
        pub fn flag(mut self, flag: impl Into<String>) -> Self {
            self.$($field).+.flags.push(flag.into());
            self
        }

        /// Marks what rightly differs from run to run. An object or a field is not compared if its name contains this, as a
        /// failure shows it: `status.id`, `Job db-before-`, or in a sweep `jobs/backup`, which may then be created more often.
        pub fn ignore(mut self, path: impl Into<String>) -> Self {
            self.$($field).+.ignored.push(path.into());
            self
        }

        /// Checks a fake outside system too. `state` describes what it holds for the objects of one namespace. Give each
        /// resource's ID and content under a name that does not change, as a count cannot show that one was replaced.
        pub fn outside(self, state: impl Fn(&str) -> serde_json::Value + 'static) -> Self {
            self.outside_async(async move |namespace: &str| Ok(state(namespace)))
        }

        /// Like [`outside`](Self::outside), for a real system, which has to be asked.
        pub fn outside_async(
            mut self,
            state: impl AsyncFn(&str) -> $crate::Result<serde_json::Value> + 'static,
        ) -> Self {
            self.$($field).+.outside = Some($crate::options::in_namespace(state));
            self
        }

        /// Runs one at a time, with the operator watching the whole cluster. That happens anyway if the first run writes
        /// outside its sandbox. Ask for it if the operator only reads there, or writes there only after some edits.
        pub fn serial(mut self) -> Self {
            self.$($field).+.serial = true;
            self
        }
    };
}

pub(crate) use option_methods;
