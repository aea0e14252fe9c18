//! Passes on demand, each with a record of what it did. `<operator> plan` and the unit-test harness are both this, with
//! different clients. It is not public API.

#![allow(missing_docs)]

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kube::core::ApiResource;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::cache::{Dependent, News, Object};
use crate::controller::pass::PassState;
use crate::controller::schedule::Cause;
use crate::controller::steps::{self, Ending};
use crate::controller::{Controller, history};
use crate::handles::shared;
use crate::kind::KindInfo;
use crate::runtime::{Core, first_failure};
use crate::{Key, RuntimeError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Staging {
    /// Every write is a server-side dry run, and there is no status, finalizer or `Shared` state.
    DryRun,
    /// Writes are sent, to a client that stands in for a cluster.
    Simulated,
}

#[derive(Clone, Debug)]
pub enum Effect {
    /// Null is an absent object.
    Write {
        kind: ApiResource,
        key: Key,
        before: Value,
        after: Value,
    },
    /// A request through `Direct`, as a method and a path.
    Request(String),
    Event {
        reason: String,
        note: String,
    },
    /// It was not started.
    Action(String),
}

#[derive(Default)]
pub(crate) struct Journal(pub(crate) Mutex<Vec<Effect>>);

impl Journal {
    pub(crate) fn write(&self, kind: &KindInfo, key: &Key, before: Option<&Object>, after: Option<&Object>) {
        let [before, after] = [before, after].map(|object| object.and_then(Object::part).unwrap_or_default());
        self.0.lock().push(Effect::Write { kind: kind.api.clone(), key: key.clone(), before, after });
    }
}

#[derive(Clone, Debug)]
pub struct Record {
    /// `done`, `waiting`, `paused`, `released`, `failed`, `stalled` or `skipped`.
    pub result: &'static str,
    pub reason: String,
    pub message: String,
    pub recheck: Option<Duration>,
    pub effects: Vec<Effect>,
    /// The children that the pass declared, as they are stored.
    pub declared: Vec<(ApiResource, Value)>,
}

#[derive(Clone)]
pub struct Entry {
    pub controller: String,
    pub kind: ApiResource,
    pub keys: Vec<Key>,
    /// It needs `Shared` state, and has not opted in.
    pub skipped: bool,
}

pub struct Stage {
    pub(crate) core: Arc<Core>,
    pub(crate) controllers: Vec<Arc<Controller>>,
    pub(crate) background: JoinSet<Result<(), String>>,
}

impl Stage {
    fn is_guarded(&self, controller: &Controller) -> bool {
        self.core.stack.is_dry_run() && !controller.settings.plannable
    }

    fn is_skipped(&self, controller: &Controller) -> bool {
        self.is_guarded(controller) && controller.settings.reaches_outside
    }

    /// Waits for the caches. Unlike a running operator it gives up at the first failure.
    pub async fn ready(&mut self) -> Result<(), RuntimeError> {
        let wanted: Vec<_> = self.controllers.iter().filter(|controller| !self.is_skipped(controller)).collect();
        let caches = || wanted.iter().flat_map(|controller| &controller.settings.caches);
        let ready = async {
            join_all(caches().map(|cache| cache.synced())).await;
            join_all(wanted.iter().flat_map(|controller| controller.settings.prerequisites.clone())).await;
        };
        let trouble = async {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                if let Some(error) = self.core.caches.iter().find_map(|cache| cache.trouble()) {
                    return error.to_string();
                }
            }
        };
        tokio::select! {
            () = ready => Ok(()),
            failure = trouble => Err(RuntimeError(failure)),
            failure = first_failure(&mut self.background) => Err(RuntimeError(failure)),
        }
    }

    pub fn entries(&self) -> Vec<Entry> {
        let each = self.controllers.iter().map(|controller| Entry {
            controller: controller.name.clone(),
            kind: controller.kind().api.clone(),
            keys: controller.targets.all().iter().map(|target| target.key.clone()).collect(),
            skipped: self.is_skipped(controller),
        });
        each.collect()
    }

    fn kind_info(&self, api_version: &str, kind: &str) -> Option<&KindInfo> {
        self.core
            .caches
            .iter()
            .map(|cache| cache.kind())
            .find(|it| it.api.api_version == api_version && it.api.kind == kind)
    }

    /// A cached kind, and whether it is namespaced.
    pub fn kind(&self, api_version: &str, kind: &str) -> Option<(ApiResource, bool)> {
        self.kind_info(api_version, kind).map(|kind| (kind.api.clone(), kind.namespaced))
    }

    /// Tells the caches of an object, as a watch would.
    pub fn learn(&self, object: &Value, gone: bool) {
        let text = |field: &str| object[field].as_str().unwrap_or_default();
        let parsed = Object::parse(&object.to_string(), &self.core.identity).ok();
        if let Some((kind, object)) = self.kind_info(text("apiVersion"), text("kind")).zip(parsed) {
            let key = object.key.clone();
            let news = if gone { News::deleted(&object) } else { News::Stored(Arc::new(object)) };
            self.core.caches.learn(kind, &key, &news);
        }
    }

    /// Runs one pass. `None` if the controller has no such Target.
    pub async fn pass(&self, controller: &str, key: &Key) -> Option<Record> {
        let controller = self.controllers.iter().find(|it| it.name == controller)?;
        let pass = Arc::new(PassState {
            core: self.core.clone(),
            controller: controller.clone(),
            target: controller.targets.peek(key)?,
            me: Dependent { controller: controller.id, key: key.clone() },
            cause: Cause::Start,
            progress: Mutex::default(),
        });
        let ending = shared::guarded(self.is_guarded(controller), steps::run(&pass, 0)).await;
        let effects =
            self.core.stack.journal().map(|journal| std::mem::take(&mut *journal.0.lock())).unwrap_or_default();
        let Some(ending) = ending else {
            let (reason, message) = (String::new(), String::new());
            return Some(Record {
                result: "skipped",
                reason,
                message,
                recheck: None,
                effects: Vec::new(),
                declared: Vec::new(),
            });
        };
        let declared = std::mem::take(&mut pass.progress.lock().declared).into_values();
        let declared =
            declared.filter_map(|it| Some((it.children.cache.kind().api.clone(), it.object?.part()?))).collect();
        let recheck = if let Ending::Reconciled(outcome, _) | Ending::Cleaning(outcome) = &ending {
            outcome.recheck
        } else {
            None
        };
        let (result, reason, message) = history::summary(&ending);
        Some(Record { result, reason, message, recheck, effects, declared })
    }
}
