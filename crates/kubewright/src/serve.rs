//! Starts the listeners and the runtime, as the flags say.

use std::future::ready;
use std::path::Path;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use kubewright_runtime::{LeaderElection, Monitor, Runtime};
use kubewright_server::internal::{Authorizer, Health, ManagedCertificate, connect_webhooks};
use kubewright_server::{Certificate, Listener};
use tokio_util::sync::CancellationToken;

use crate::cli::{Address, Flags};
use crate::connect::Connected;
use crate::crds::{removal, storage_version};
use crate::error::OperatorError;
use crate::parts::Parts;
use crate::supervisor::Supervisor;
use crate::{crds, routes};

/// How long an API server that does not answer can hold up the end.
const LAST_REQUESTS: Duration = Duration::from_secs(3);

/// Listeners come up before `connect` has a client, so that probes work while there is no cluster.
pub(crate) async fn run(
    operator: Parts,
    flags: Flags,
    connect: impl Future<Output = Connected>,
    shutdown: impl Future<Output = ()>,
) -> Result<(), OperatorError> {
    let description = operator.outline()?;
    let Parts {
        name,
        domain,
        crds: registrations,
        mut runtime,
        mut webhooks,
        mut health,
        mut registry,
        routes,
        mut tasks,
        leader_tasks,
        ..
    } = operator;
    crds::expect(&mut runtime, &registrations);
    let monitor = runtime.monitor();
    let stop = CancellationToken::new();
    let mut supervisor = Supervisor::default();
    let stopped = || stop.clone().cancelled_owned();
    monitor.register_metrics(&mut registry);

    let mut managed = None;
    let mut converted = Vec::new();
    if let Some(listener) = bind("webhook-bind-address", flags.webhook_bind_address).await? {
        let certificate = match &flags.webhook_cert_path {
            Some(directory) => from_files(&mut supervisor, directory),
            None => {
                let certificate = Certificate::default();
                let keeper = ManagedCertificate::new(&description);
                let keeper = match &flags.webhook_name_suffix {
                    Some(suffix) => keeper.beside_another(suffix),
                    None => keeper,
                };
                managed = Some((keeper, certificate.clone()));
                certificate
            }
        };
        converted = removal::converted(&description);
        let started = monitor.clone();
        let grants = connect_webhooks(
            &mut webhooks,
            &description.domain,
            async move { started.client().await },
        );
        runtime = grants.into_iter().fold(runtime, Runtime::grant);
        certificate.register_metrics(&mut registry, "webhook");
        health = certificate_check(health, "webhook-certificate", &certificate);
        let listener = listener
            .tls(&certificate)
            .map_err(OperatorError::new)?
            .linger(flags.webhook_shutdown_delay);
        supervisor.graceful(
            "webhooks",
            listener.serve(webhooks.router(&mut registry), stopped()).map(Ok),
        );
    } else if description.serves_webhooks() {
        tracing::info!("webhooks are off; --webhook-bind-address turns them on");
    }
    drop(description);

    if let Some(mut listener) = bind("metrics-bind-address", flags.metrics_bind_address).await? {
        if flags.metrics_secure {
            let certificate = match &flags.metrics_cert_path {
                Some(directory) => from_files(&mut supervisor, directory),
                None => Certificate::self_signed().map_err(OperatorError::new)?,
            };
            certificate.register_metrics(&mut registry, "metrics");
            health = certificate_check(health, "metrics-certificate", &certificate);
            listener = listener.tls(&certificate).map_err(OperatorError::new)?;
        }
        let mut router = routes::all(registry, monitor.clone(), routes)?;
        if flags.metrics_secure {
            let monitor = monitor.clone();
            router = Authorizer::protect(router, async move { monitor.client().await });
            runtime = Authorizer::grants().into_iter().fold(runtime, Runtime::grant);
        } else if flags
            .metrics_bind_address
            .0
            .is_some_and(|address| !address.ip().is_loopback())
        {
            router = routes::without_explain(router);
        }
        supervisor.background("metrics", listener.serve(router, std::future::pending()).map(Ok));
    }

    if let Some(listener) = bind("health-probe-bind-address", flags.health_probe_bind_address).await? {
        let router = standard_checks(health, &supervisor, &monitor, &stop).router();
        supervisor.background("health", listener.serve(router, std::future::pending()).map(Ok));
    }
    // Each shard has a leader, and a leader task must run only once, so the named shards leave those out.
    if flags.scope.shard().is_none() {
        tasks.extend(leader_tasks);
    }
    for (name, task) in tasks {
        supervisor.background(&name, task.map(|ended| ended.map_err(|error| error.to_string())));
    }

    let mut shutdown = std::pin::pin!(shutdown);
    let connected = tokio::select! {
        connected = connect => Some(connected),
        () = &mut shutdown => None,
    };
    let last_client = connected.as_ref().map(|it| it.client.clone());
    if let Some(Connected {
        client,
        host,
        is_in_a_pod,
    }) = connected
    {
        let namespace = flags
            .own_namespace
            .clone()
            .unwrap_or_else(|| client.default_namespace().to_owned());
        if let Some(host) = host {
            runtime = runtime.host(host);
        }
        runtime = configure(runtime, &name, &namespace, &flags);
        let is_started_by_hand = !is_in_a_pod && !flags.allow_other_instances;
        if is_started_by_hand {
            kubewright_runtime::internal::run_alone(&mut runtime);
        }
        // One that is limited to some namespaces must not touch the objects of the others.
        if flags.scope.shard().is_none() && !flags.scope.is_limited_to_namespaces() {
            let task = store_in_storage_versions(monitor.clone(), client.clone(), domain, converted.clone());
            supervisor.background("storage-versions", task.map(Ok));
        }
        if let Some((managed, certificate)) = managed {
            runtime = managed.grants().into_iter().fold(runtime, Runtime::grant);
            let validity = flags.webhook_cert_validity;
            let has_election = flags.leader_elect || flags.auto_shard;
            let keep = async move {
                // Its CA must not replace the deployed operator's. A standby cannot wait, as it serves webhooks too.
                if is_started_by_hand && !has_election {
                    monitor.leading().await;
                }
                managed
                    .run(certificate, monitor.client().await, namespace, validity)
                    .await
            };
            supervisor.background("certificates", keep.map(Ok));
        }
        runtime.check().map_err(OperatorError::new)?;
        // Without its controllers there is no reason to go on.
        let stop_too = stop.clone();
        let controllers = runtime.run(client, stopped()).inspect(move |_| stop_too.cancel());
        supervisor.graceful(
            "controllers",
            controllers.map(|ended| ended.map_err(|error| error.to_string())),
        );
        tokio::select! {
            () = shutdown => {}
            () = stop.cancelled() => {}
            () = supervisor.given_up() => {}
        }
    }
    stop.cancel();
    let finished = supervisor.finish().await;
    if let Some(client) = last_client {
        leave_crds_in_order(&client, &converted).await;
    }
    finished.map_err(OperatorError::new)
}

/// A new storage version comes with a new build, so it is enough to look once this replica leads.
async fn store_in_storage_versions(monitor: Monitor, client: kube::Client, domain: String, converted: Vec<String>) {
    monitor.leading().await;
    join_all(
        converted
            .iter()
            .map(|name| storage_version::follow(&client, &domain, name)),
    )
    .await;
}

/// This may be the operator's removal, and kubectl, Argo CD and Flux run nothing after that.
async fn leave_crds_in_order(client: &kube::Client, converted: &[String]) {
    match tokio::time::timeout(LAST_REQUESTS, removal::stop_dead_conversions(client, converted)).await {
        // An install that keeps no CRD, or whose CRDs are another's, has no such right.
        Ok(Err(kube::Error::Api(status))) if [401, 403].contains(&status.code) => {}
        // Another replica has just done it.
        Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
        Ok(Err(error)) => tracing::warn!("cannot check whether the operator is being removed: {error}"),
        Ok(Ok(())) | Err(_) => {}
    }
}

async fn bind(flag: &str, Address(address): Address) -> Result<Option<Listener>, OperatorError> {
    let Some(address) = address else { return Ok(None) };
    let listener = Listener::bind(address).await.map_err(|error| {
        OperatorError::new(format!(
            "cannot listen on {address}: {error}; set --{flag} to another address, or to 0"
        ))
    })?;
    tracing::info!(flag, "listening on {address}");
    Ok(Some(listener))
}

fn from_files(supervisor: &mut Supervisor, directory: &Path) -> Certificate {
    let certificate = Certificate::default();
    supervisor.background(
        "certificate-files",
        certificate.clone().follow_files(directory.to_owned()).map(Ok),
    );
    certificate
}

fn configure(runtime: Runtime, name: &str, own_namespace: &str, flags: &Flags) -> Runtime {
    let runtime = flags
        .scope
        .limit(runtime)
        .restart_pacing(flags.restarts.pacing())
        .shutdown_timeout(flags.graceful_shutdown_timeout);
    if !flags.leader_elect && !flags.auto_shard {
        return runtime;
    }
    let namespace = flags.leader_election_namespace.as_deref().unwrap_or(own_namespace);
    let election = LeaderElection::new(namespace, flags.leader_election_id.as_deref().unwrap_or(name))
        .lease_duration(flags.leader_elect_lease_duration)
        .renew_deadline(flags.leader_elect_renew_deadline)
        .retry_period(flags.leader_elect_retry_period);
    runtime.leader_election(if flags.auto_shard {
        election.auto_shard()
    } else {
        election
    })
}

fn certificate_check(health: Health, name: &str, certificate: &Certificate) -> Health {
    let certificate = certificate.clone();
    health.readiness(name, move || {
        ready(if certificate.is_loaded() {
            Ok(())
        } else {
            Err("there is none yet")
        })
    })
}

/// Readiness never waits for a list or the Lease: a cache may need our conversion webhook, and standbys serve webhooks.
fn standard_checks(health: Health, supervisor: &Supervisor, monitor: &Monitor, stop: &CancellationToken) -> Health {
    let alive = supervisor.liveness();
    let stop = stop.clone();
    let caches = monitor.clone();
    let lease = monitor.clone();
    let controllers = monitor.clone();
    let crds = monitor.clone();
    health
        .liveness("tasks", move || ready(alive()))
        .readiness("shutdown", move || {
            ready(if stop.is_cancelled() {
                Err("shutting down")
            } else {
                Ok(())
            })
        })
        .readiness("controllers", move || {
            ready(kubewright_runtime::internal::can_work(&controllers))
        })
        .readiness("crds", move || {
            ready(kubewright_runtime::internal::has_current_crds(&crds))
        })
        .information("caches", move || {
            ready(
                match caches
                    .unsynced()
                    .zip(kubewright_runtime::internal::stale_caches(&caches))
                {
                    Some((_, stale)) if stale.is_empty() => Ok(()),
                    Some((kinds, stale)) if kinds.is_empty() => Err(format!("not current: {}", stale.join("; "))),
                    Some((kinds, _)) => Err(format!("waiting for {}", kinds.join(", "))),
                    None => Err("waiting for a cluster".to_owned()),
                },
            )
        })
        .information("leader", move || {
            ready(if lease.is_leader() { Ok(()) } else { Err("standing by") })
        })
}
