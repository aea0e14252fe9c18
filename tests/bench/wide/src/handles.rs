//! An operator for each handle.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kubewright::{Action, ActionOptions, ActionState, Error, Operator, Outcome, Owned, Pass, Reconciler, Result};
use kubewright::{Setup, WatchOptions};
use serde_json::json;

use crate::load::{Load, operator};

/// The label by which a ConfigMap names the Load that reads it.
const READER: &str = "load";

pub(crate) fn owned() -> Operator {
    operator(Setup::owns::<ConfigMap>, |this, load, pass| {
        Box::pin(async move {
            this.handles.apply_all(pass, load.config_maps()).await;
            Ok(None)
        })
    })
}

fn first_value<'a>(mut maps: impl Iterator<Item = &'a Arc<ConfigMap>>) -> Option<String> {
    maps.next()?.data.as_ref()?.get("value").cloned()
}

pub(crate) fn list() -> Operator {
    operator(Setup::watches::<ConfigMap>, |this, load, pass| {
        Box::pin(async move {
            let (maps, name) = (this.handles.list(pass)?, load.name_any());
            Ok(first_value(
                maps.iter().filter(|it| it.labels().get(READER) == Some(&name)),
            ))
        })
    })
}

pub(crate) fn index() -> Operator {
    let reader = |map: &ConfigMap| Vec::from_iter(map.labels().get(READER).cloned());
    operator(
        |setup| setup.index::<ConfigMap>(WatchOptions::default(), reader),
        |this, load, pass| {
            Box::pin(async move { Ok(first_value(this.handles.lookup(pass, &load.name_any())?.iter())) })
        },
    )
}

pub(crate) fn fields() -> Operator {
    operator(
        |setup| {
            (
                setup.watches::<ConfigMap>(),
                setup.fields::<ConfigMap>(WatchOptions::default()),
            )
        },
        |this, load, pass| {
            Box::pin(async move {
                let (maps, fields) = &this.handles;
                if let Some(shared) = maps.get(pass, "shared")?.filter(|_| load.spec.children > 0) {
                    let ours = json!({"data": {load.name_any(): load.spec.value}});
                    fields.apply(pass, &shared, ours).await?;
                }
                Ok(None)
            })
        },
    )
}

pub(crate) fn notes() -> Operator {
    operator(Setup::notes, |this, load, pass| {
        Box::pin(async move {
            this.handles.set(pass, "value", Some(&load.spec.value)).await?;
            Ok(None)
        })
    })
}

pub(crate) fn direct() -> Operator {
    operator(
        |setup| setup.direct::<ConfigMap>(["get"]),
        |this, load, pass| {
            Box::pin(async move {
                let maps = this.handles.namespaced(pass, &load.namespace().unwrap_or_default());
                maps.get("shared").await?;
                Ok(None)
            })
        },
    )
}

struct Pause;

impl Action for Pause {
    async fn run(&self) -> Result<()> {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        Ok(())
    }
}

pub(crate) fn actions() -> Operator {
    operator(
        |setup| setup.actions(ActionOptions::default()),
        |this, load, pass| {
            Box::pin(async move {
                match this.handles.declare(pass, &load.spec.value, Pause) {
                    ActionState::Succeeded => Ok(None),
                    _ => Err(Error::waiting("Running", "the action is under way")),
                }
            })
        },
    )
}

/// One of many controllers of one kind.
struct Part(String, Owned<ConfigMap>);

impl Part {
    async fn clean_up(&self, _: &Load, _: &Pass<Load>) -> Result<Outcome> {
        Ok(Outcome::done())
    }
}

impl Reconciler for Part {
    type Target = Load;

    async fn reconcile(&self, load: &Load, pass: &Pass<Load>) -> Result<Outcome> {
        let name = format!("{}-{}", load.name_any(), self.0);
        self.1.apply(pass, load.config_map(&name)).await?;
        Ok(Outcome::done())
    }
}

pub(crate) fn finalizers(controllers: u32) -> Operator {
    (0..controllers).fold(owned(), |operator, n| {
        let name = format!("part-{n}");
        operator.controller(&name, |setup: &mut Setup<Part>| {
            Part(name.clone(), setup.finalizer(&name, Part::clean_up).owns())
        })
    })
}
