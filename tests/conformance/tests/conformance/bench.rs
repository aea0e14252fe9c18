//! A kind and a reconciler that each test scripts for itself.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use kubewright::{Operator, Outcome, Owned, Pass, Reconciler, Setup, StandardStatus, Status};
use kubewright_test::{Cluster, Launch, Result, Running, Sandbox, eventually};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::faults::Faults;

pub(crate) const DOMAIN: &str = "test.example.com";

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "test.example.com",
    version = "v1",
    kind = "Widget",
    namespaced,
    status = "WidgetStatus"
)]
#[serde(default)]
pub(crate) struct WidgetSpec {
    pub(crate) n: u32,
    pub(crate) mode: String,
    pub(crate) children: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
pub(crate) struct WidgetStatus {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) note: Option<String>,
    #[serde(flatten)]
    pub(crate) standard: StandardStatus,
}

pub(crate) type Step<'a> = BoxFuture<'a, kubewright::Result<Outcome>>;
type Body<H> = Box<dyn for<'a> Fn(&'a H, &'a Widget, &'a Pass<Widget>) -> Step<'a> + Send + Sync>;

pub(crate) struct Script<H> {
    pub(crate) handles: H,
    body: Body<H>,
    passes: Passes,
}

/// Adds a scripted controller to an operator that has no bench.
pub(crate) fn script<H: Send + Sync + 'static>(
    operator: Operator,
    declare: impl FnOnce(&mut Setup<Script<H>>) -> H,
    body: impl for<'a> Fn(&'a H, &'a Widget, &'a Pass<Widget>) -> Step<'a> + Send + Sync + 'static,
) -> Operator {
    operator.controller("widget", |setup| Script {
        handles: declare(setup),
        body: Box::new(body),
        passes: Passes::default(),
    })
}

impl<H: Send + Sync + 'static> Reconciler for Script<H> {
    type Target = Widget;

    async fn reconcile(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        self.passes.lock().push(widget.clone());
        (self.body)(&self.handles, widget, pass).await
    }
}

type Passes = Arc<Mutex<Vec<Widget>>>;

/// The handles that most tests want.
pub(crate) struct Usual {
    pub(crate) maps: Owned<ConfigMap>,
    pub(crate) status: Status<WidgetStatus>,
}

pub(crate) fn usual<R: Reconciler<Target = Widget>>(setup: &mut Setup<R>) -> Usual {
    Usual {
        maps: setup.owns(),
        status: setup.status(),
    }
}

/// Applies a ConfigMap for each of `spec.children`.
pub(crate) fn declare_children<'a>(handles: &'a Usual, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        for name in &widget.spec.children {
            handles.maps.apply(pass, config_map(name, widget.spec.n)).await?;
        }
        Ok(Outcome::done())
    })
}

pub(crate) fn from<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub(crate) fn config_map(name: &str, n: u32) -> ConfigMap {
    from(json!({"metadata": {"name": name}, "data": {"n": n.to_string()}}))
}

pub(crate) fn message(widget: &Widget, condition: &str) -> String {
    widget
        .status
        .as_ref()
        .unwrap()
        .standard
        .condition(condition)
        .unwrap()
        .message
        .clone()
}

pub(crate) struct Bench {
    pub(crate) cluster: Cluster,
    pub(crate) sandbox: Sandbox,
    pub(crate) faults: Faults,
    passes: Passes,
}

impl std::ops::Deref for Bench {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Bench {
    pub(crate) async fn new() -> Result<Self> {
        static INSTALLED: tokio::sync::OnceCell<()> = tokio::sync::OnceCell::const_new();
        let cluster = Cluster::shared().await?;
        INSTALLED
            .get_or_try_init(|| cluster.install_crds([Widget::crd()]))
            .await?;
        Self::on(cluster).await
    }

    pub(crate) async fn on(cluster: Cluster) -> Result<Self> {
        Ok(Self {
            sandbox: cluster.sandbox().await?,
            cluster,
            faults: Faults::default(),
            passes: Passes::default(),
        })
    }

    /// An operator named after the sandbox.
    pub(crate) fn operator(&self) -> Operator {
        Operator::new(self.name(), DOMAIN)
    }

    pub(crate) fn scripted<H: Send + Sync + 'static>(
        &self,
        declare: impl FnOnce(&mut Setup<Script<H>>) -> H,
        body: impl for<'a> Fn(&'a H, &'a Widget, &'a Pass<Widget>) -> Step<'a> + Send + Sync + 'static,
    ) -> Operator {
        let passes = self.passes.clone();
        self.operator().controller("widget", |setup| Script {
            handles: declare(setup),
            body: Box::new(body),
            passes,
        })
    }

    pub(crate) fn launch(&self, operator: Operator) -> Launch {
        let faults = self.faults.clone();
        self.cluster
            .launch(operator)
            .flag(format!("--namespace={}", self.name()))
            .wrap_client(move |client| faults.wrap(client))
    }

    pub(crate) async fn start<H: Send + Sync + 'static>(
        &self,
        declare: impl FnOnce(&mut Setup<Script<H>>) -> H,
        body: impl for<'a> Fn(&'a H, &'a Widget, &'a Pass<Widget>) -> Step<'a> + Send + Sync + 'static,
    ) -> Result<Running> {
        self.launch(self.scripted(declare, body)).start().await
    }

    /// What `plan` prints for the sandbox.
    pub(crate) async fn plan(&self, operator: Operator) -> Result<String> {
        let flag = format!("--namespace={}", self.name());
        let plan = kubewright::internal::plan(operator, &[&flag], self.cluster.client()).await;
        plan.map_err(anyhow::Error::msg)
    }

    /// Creates a Widget, or replaces its spec.
    pub(crate) async fn set(&self, name: &str, spec: Value) -> Result<Widget> {
        self.apply(&Widget::new(name, from(spec))).await
    }

    /// Sets the spec, and waits until `Ready` has this status or reason.
    pub(crate) async fn reach(&self, name: &str, spec: Value, ready: &str) -> Result<Widget> {
        self.set(name, spec).await?;
        self.wait_condition(name, "Ready", ready).await
    }

    pub(crate) async fn has_map(&self, name: &str) -> Result<bool> {
        Ok(self.get::<ConfigMap>(name).await?.is_some())
    }

    /// The `spec.n` that each pass of this Widget saw.
    pub(crate) fn passes(&self, name: &str) -> Vec<u32> {
        self.passes
            .lock()
            .iter()
            .filter(|widget| widget.name_any() == name)
            .map(|widget| widget.spec.n)
            .collect()
    }

    pub(crate) async fn wait_passes(&self, name: &str, holds: impl Fn(&[u32]) -> bool) -> Result<()> {
        eventually(async || {
            ensure!(
                holds(&self.passes(name)),
                "the passes of {name} saw {:?}",
                self.passes(name)
            );
            Ok(())
        })
        .await
    }

    /// Waits until an Event about this object says `expected`.
    pub(crate) async fn wait_event(&self, name: &str, expected: &str) -> Result<()> {
        eventually(async || {
            let notes: Vec<String> = self
                .events(name)
                .await?
                .into_iter()
                .filter_map(|event| event.note)
                .collect();
            Ok(ensure!(notes.iter().any(|note| note.contains(expected)), "{notes:?}"))
        })
        .await
    }

    /// Waits until the operator has seen every change so far, and has run every pass that those caused.
    pub(crate) async fn wait_until_idle(&self, operator: &Running) -> Result<()> {
        self.faults
            .positions
            .wait_until_idle(&self.cluster.client(), operator)
            .await
    }

    /// What `explain` says about a Widget's next pass: its `state`, `cause` and `inSeconds`.
    pub(crate) async fn next_pass(&self, operator: &Running, name: &str) -> Result<Value> {
        let url = format!(
            "{}/debug/explain?kind=Widget&namespace={}&name={name}",
            operator.metrics_url(),
            self.name()
        );
        let answer: Value = serde_json::from_str(&get(url).await?)?;
        Ok(answer["controllers"][0]["next"].clone())
    }
}

pub(crate) async fn get(url: String) -> Result<String> {
    let client = kubewright_tools::http_client().no_proxy().tls_certs_only([]).build()?;
    Ok(client.get(url).send().await?.text().await?)
}

/// Turns on leader election, with short timings.
pub(crate) fn elect(launch: Launch) -> Launch {
    let timings = ["lease-duration=6s", "renew-deadline=4s", "retry-period=300ms"];
    timings.iter().fold(launch.flag("--leader-elect"), |launch, timing| {
        launch.flag(format!("--leader-elect-{timing}"))
    })
}

/// The operator's writes to one resource, as `verb resource code`.
pub(crate) fn writes(operator: &Running, resource: &str) -> Vec<String> {
    let requests = operator.requests().unwrap().into_iter();
    requests
        .filter(|request| request.is_write() && request.resource() == resource)
        .map(|request| request.to_string())
        .collect()
}

/// A point at which a pass waits for the test.
#[derive(Clone)]
pub(crate) struct Gate(Arc<tokio::sync::Semaphore>, Arc<tokio::sync::Semaphore>);

impl Gate {
    pub(crate) fn new() -> Self {
        Self(
            Arc::new(tokio::sync::Semaphore::new(0)),
            Arc::new(tokio::sync::Semaphore::new(0)),
        )
    }

    pub(crate) async fn pass(&self) {
        self.0.add_permits(1);
        self.1.acquire().await.unwrap().forget();
    }

    pub(crate) async fn reached(&self) {
        tokio::time::timeout(Duration::from_secs(90), self.0.acquire())
            .await
            .expect("no pass came")
            .unwrap()
            .forget();
    }

    pub(crate) fn let_one_through(&self) {
        self.1.add_permits(1);
    }
}
