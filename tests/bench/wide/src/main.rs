//! The operator of `cargo xtask bench wide`. The variable FEATURE says which part of the framework it uses.

mod handles;
mod load;
mod outside;

use std::env;
use std::process::ExitCode;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Service};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kubewright::kit::{Component, ContainerExt, GeneratedSecrets, SecretName, StatefulSets, container, volume_claim};
use kubewright::{ManifestOptions, Operator, Outcome, Owned, Pass, Reconciler, Result, Setup, Step, Workflow};

use self::load::{Load, LoadStatus, operator};

fn set() -> Operator {
    operator(
        |setup| setup.manifests_with(&[], ManifestOptions::default().kind::<ConfigMap>()),
        |this, load, pass| {
            Box::pin(async move {
                let mut set = this.handles.set();
                for map in load.config_maps() {
                    set.add(&map)?;
                }
                this.handles.apply(pass, set).await.map(|_| None)
            })
        },
    )
}

fn site() -> Operator {
    operator(
        |setup| {
            let site = setup.remote_cluster("member");
            (setup.at(&site, Setup::owns::<ConfigMap>), site)
        },
        |this, load, pass| {
            Box::pin(async move {
                let (maps, site) = &this.handles;
                site.connect(pass, &SecretName::new("member")).await?;
                maps.apply_all(pass, load.config_maps()).await;
                Ok(None)
            })
        },
    )
}

fn kit() -> Operator {
    operator(
        |setup| {
            (
                GeneratedSecrets::new(setup),
                StatefulSets::new(setup),
                setup.owns::<Service>(),
            )
        },
        |this, load, pass| {
            Box::pin(async move {
                let (secrets, sets, services) = &this.handles;
                let db = Component::new(load, "db");
                let password = secrets.generate(pass, &db.part("password"), 0).await?;
                let main = container("main", &format!("db:{}", load.spec.value));
                let pod = db.pod([main.with_secret_env("PASSWORD", &password.current())]);
                let pod = secrets.restart_on_change(pass, &db, pod).await?;
                let claims = [volume_claim("data", &Quantity("1Gi".into()))];
                let _ = sets.apply(pass, db.stateful_set(1, pod, claims)).await?;
                services.apply(pass, db.headless_service([("db", 5432)])).await?;
                Ok(None)
            })
        },
    )
}

/// The variable BUILD stands for a release that changes the pods.
fn deployment() -> Operator {
    operator(Setup::owns::<Deployment>, |this, load, pass| {
        Box::pin(async move {
            let web = Component::new(load, "web");
            let image = format!("web:{}", env::var("BUILD").unwrap_or_default());
            let deployment = web.deployment(1, web.pod([container("main", &image)]));
            this.handles.apply(pass, deployment).await?;
            Ok(None)
        })
    })
}

struct Steps {
    workflow: Workflow<Self>,
    maps: Owned<ConfigMap>,
}

impl Steps {
    async fn step<const NUMBER: usize>(&self, load: &Load, pass: &Pass<Load>) -> Result<Outcome> {
        let share = load.config_maps().into_iter().skip(NUMBER).step_by(3);
        self.maps.apply_all(pass, share).await;
        Ok(Outcome::done())
    }
}

impl Reconciler for Steps {
    type Target = Load;

    async fn reconcile(&self, load: &Load, pass: &Pass<Load>) -> Result<Outcome> {
        self.workflow.run(self, load, pass).await
    }
}

fn workflow() -> Operator {
    let new = |setup: &mut Setup<Steps>| {
        setup.status::<LoadStatus>();
        let steps = [
            Step::new("first", Steps::step::<0>),
            Step::new("left", Steps::step::<1>).requires(["first"]),
            Step::new("right", Steps::step::<2>).requires(["first"]),
        ];
        Steps {
            workflow: setup.workflow("steps", steps),
            maps: setup.owns(),
        }
    };
    Operator::new("wide", "bench.example.com").controller("load", new)
}

fn main() -> ExitCode {
    let feature = env::var("FEATURE").unwrap_or_default();
    let operator = match feature.as_str() {
        "owned" => handles::owned(),
        "list" => handles::list(),
        "index" => handles::index(),
        "fields" => handles::fields(),
        "notes" => handles::notes(),
        "direct" => handles::direct(),
        "actions" => handles::actions(),
        "set" => set(),
        "site" => site(),
        "kit" => kit(),
        "deployment" => deployment(),
        "workflow" => workflow(),
        "outside" => outside::operator(),
        _ if let Some(Ok(count)) = feature.strip_prefix("finalizers=").map(str::parse) => handles::finalizers(count),
        _ => {
            eprintln!("FEATURE is {feature:?}, which is none of those in this file; run `cargo xtask bench wide`");
            return ExitCode::FAILURE;
        }
    };
    operator.main()
}
