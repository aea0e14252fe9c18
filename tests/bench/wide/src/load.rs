//! The one kind that every feature is measured with, and a reconciler that leaves the work to a function.

use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{CustomResource, ResourceExt};
use kubewright::{Operator, Outcome, Pass, Reconciler, Result, Setup, StandardStatus, Status};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "bench.example.com", version = "v1", kind = "Load", namespaced)]
#[kube(status = "LoadStatus")]
pub(crate) struct LoadSpec {
    /// What the children hold.
    pub(crate) value: String,
    /// How many there are.
    pub(crate) children: u32,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub(crate) struct LoadStatus {
    /// The value that the last pass has worked with.
    seen: Option<String>,
    #[serde(flatten)]
    standard: StandardStatus,
}

impl Load {
    pub(crate) fn child_names(&self) -> Vec<String> {
        Vec::from_iter((0..self.spec.children).map(|n| format!("{}-{n}", self.name_any())))
    }

    pub(crate) fn config_map(&self, name: &str) -> ConfigMap {
        let mut map = ConfigMap::default();
        map.metadata.name = Some(name.to_owned());
        map.data = Some([("value".to_owned(), self.spec.value.clone())].into());
        map
    }

    pub(crate) fn config_maps(&self) -> Vec<ConfigMap> {
        Vec::from_iter(self.child_names().iter().map(|name| self.config_map(name)))
    }
}

/// It gives what it has read, if that is not the spec's value.
pub(crate) type Work<'a> = BoxFuture<'a, Result<Option<String>>>;
type WorkFn<H> = for<'a> fn(&'a Loads<H>, &'a Load, &'a Pass<Load>) -> Work<'a>;

pub(crate) struct Loads<H> {
    pub(crate) handles: H,
    work: WorkFn<H>,
    status: Status<LoadStatus>,
}

impl<H: Send + Sync + 'static> Reconciler for Loads<H> {
    type Target = Load;

    async fn reconcile(&self, load: &Load, pass: &Pass<Load>) -> Result<Outcome> {
        let seen = (self.work)(self, load, pass).await?;
        let seen = seen.unwrap_or_else(|| load.spec.value.clone());
        self.status.update(pass, |status| status.seen = Some(seen));
        Ok(Outcome::done())
    }
}

pub(crate) fn operator<H: Send + Sync + 'static>(
    declare: impl FnOnce(&mut Setup<Loads<H>>) -> H,
    work: WorkFn<H>,
) -> Operator {
    let new = |setup: &mut Setup<Loads<H>>| Loads {
        handles: declare(setup),
        status: setup.status(),
        work,
    };
    Operator::new("wide", "bench.example.com")
        .crd::<Load>()
        .controller("load", new)
}
