//! The loop on a local control plane, with the operator as a process.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::networking::v1::Ingress;
use kube::api::ApiResource;
use kubewright_plane::Running;
use kubewright_plane::connection::Connection;
use kubewright_plane::control_plane::ControlPlane;
use kubewright_plane::launch::{self, Port, Prepared, Settings};
use kubewright_plane::stand_ins::{containers::Containers, controllers, kubelet};
use kubewright_tools::Tool;

use super::terminal::export_line;
use super::watching::on_each_change;
use crate::project::Project;
use crate::shell::step;

pub(super) async fn run_without_operator() -> Result<()> {
    let (_cluster, export) = start().await?;
    step("It is running, with no operator and no CRD. Ctrl-C removes it. In another terminal:");
    println!("{export}");
    std::future::pending().await
}

pub(super) async fn run(project: &Project, example: Option<&str>, flags: &[String]) -> Result<()> {
    let (cluster, export) = start().await?;
    // It stays the same through restarts, so that `explain` in the other terminal still finds the operator.
    let metrics = Port::reserve()?;
    let mut operator: Option<Running> = None;
    let restart = async || {
        let program = example.map_or_else(|| project.build(), |name| project.build_example(name))?;
        if let Some(mut old) = operator.take() {
            old.stop().await.unwrap_or_else(|error| eprintln!("{error:#}"));
        }
        let settings = Settings {
            flags: [&["--graceful-shutdown-timeout=1s".to_owned()], flags].concat(),
            inherit_output: true,
            metrics_port: Some(metrics.clone()),
            ..Settings::default()
        };
        let prepared = Prepared::new(cluster.clone(), &launch::describe(&program)?, settings).await?;
        let running = operator.insert(prepared.spawn(&program).await?);
        let (name, url) = (example.unwrap_or(&project.operator), running.metrics_url());
        step(format!(
            "{name} is running, with metrics at {url}/metrics. In another terminal:"
        ));
        println!("{export} OPERATOR_METRICS_BIND_ADDRESS={}", metrics.address());
        eprintln!("kubectl apply -f deploy/samples");
        Ok(())
    };
    match on_each_change(&project.root, restart).await {}
}

async fn start() -> Result<(Connection, String)> {
    step("Starting a local control plane");
    let (cluster, kubectl) = tokio::try_join!(simulated_cluster(), Tool::KUBECTL.path())?;
    let export = export_line(&cluster.kubeconfig, &kubectl);
    Ok((cluster, export))
}

/// A control plane with every stand-in, so that a stateful operator gets as far as a stateless one.
pub(crate) async fn simulated_cluster() -> Result<Connection> {
    let plane = ControlPlane::start_with(kubelet::API_SERVER_FLAG).await?;
    let cluster = Connection::local(Arc::new(plane)).await?;
    let containers = Containers::default().exec(|call| {
        // The arguments are left out, as they may hold a password.
        let program = call.command().first().map_or("", String::as_str);
        eprintln!(
            "Pretending to run {program} in the pod {}/{}",
            call.namespace(),
            call.pod()
        );
        Ok(String::new())
    });
    cluster.simulate_containers(containers).await?;
    cluster.simulate_pods().await?;
    cluster.simulate_volumes().await?;
    for kind in [
        ApiResource::erase::<Ingress>(&()),
        ApiResource::erase::<HorizontalPodAutoscaler>(&()),
    ] {
        controllers::start(cluster.client(), &cluster.plane()?.stand_ins, kind).await?;
    }
    eprintln!("Volumes, Ingresses and autoscalers are simulated too, and every exec succeeds with no output.");
    Ok(cluster)
}
