//! A replicated Valkey with failover, ordered updates, growing volumes, backups and restores.
//!
//! `cargo xtask dev --example cache`, and then `kubectl apply -f examples/cache/sample.yaml`.

use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kubewright::Notes;
use kubewright::kit::{ConfigMaps, Evictions, GeneratedSecrets, Jobs, Member, PodExec, PodLabels, Pods};
use kubewright::kit::{StatefulSets, volume_claim};
use kubewright::prelude::*;

use crate::api::{Cache, CacheSpec, CacheStatus};
use crate::election::{Info, Server};
use crate::pods::{CONTAINER, PORT, Passwords};

mod api;
mod election;
mod pods;

const APP: &str = "valkey";
const ROLE: &str = "example.com/role";
/// It names the label's value, and the note that says which pod has it.
const PRIMARY: &str = "primary";
/// The note that says which file has been restored.
const RESTORED: &str = "restored";

#[derive(Handles)]
// No watch sees a server that somebody promotes by hand.
#[setup(resync = Duration::from_secs(60))]
struct Caches {
    sets: StatefulSets,
    #[handle(Pods::new(setup, APP))]
    pods: Pods,
    #[handle(PodLabels::new(setup, APP))]
    labels: PodLabels,
    commands: PodExec,
    evictions: Evictions,
    jobs: Jobs,
    secrets: GeneratedSecrets,
    config_maps: ConfigMaps,
    services: Owned<Service>,
    budgets: Owned<PodDisruptionBudget>,
    claims: Owned<PersistentVolumeClaim>,
    notes: Notes,
    status: Status<CacheStatus>,
}

impl Reconciler for Caches {
    type Target = Cache;

    async fn reconcile(&self, cache: &Cache, pass: &Pass<Cache>) -> Result<Outcome> {
        let spec = &cache.spec;
        let servers = Component::new(cache, APP).inherit_labels(cache);
        let mut members = self.pods.list(pass, &servers)?;
        let replicas = self.safe_replicas(pass, &servers, spec, &members);
        // This comes first, so that no mistake in the spec can hold up a failover.
        let led = self.keep_one_primary(pass, &servers, replicas, &members).await?;
        let primary = self.notes.get(pass, PRIMARY);
        let restored = self.restore(pass, &servers, spec, &members).await?;
        if !restored.is_done() && members.is_empty() {
            return Ok(Outcome::waiting("Restoring", "no server starts until the Job of the restore has succeeded"));
        }

        let passwords = self.passwords(pass, &servers, spec).await?;
        let pod = pods::server(&servers, spec, &passwords)?;
        let pod = self.secrets.restart_on_change(pass, &servers, pod).await?;
        let pod = self.config_maps.restart_on_change(pass, &servers, pod).await?;
        let set = servers.stateful_set(replicas, pod, [volume_claim("data", &spec.storage)]);
        let (set, volumes) = self.sets.apply(pass, set).await?;
        self.services.apply(pass, servers.service([PORT]).with_selector(ROLE, PRIMARY)).await?;
        self.services.apply(pass, servers.headless_service([PORT])).await?;
        self.budgets.apply(pass, servers.disruption_budget(1)).await?;

        // The primary goes last. As it stops, Valkey holds back new writes until its replicas have all the others.
        members.sort_by_key(|member| Some(member.name()) == primary.as_deref());
        let updated = self.evictions.roll(pass, &set, &members, |next| self.may_stop(pass, next, &members)).await?;

        // Backups of a Cache that should have been restored would push out the good ones.
        let may_back_up = primary.is_some() && restored.is_done();
        let mut outcome = restored.and(updated).and(led).and(volumes);
        if let Some(backup) = spec.backup.as_ref().filter(|_| may_back_up) {
            let job = pods::backup(&servers, spec, backup, &passwords);
            outcome = outcome.and(self.jobs.run_on_schedule(pass, &backup.schedule, job).await?);
        }
        Ok(outcome)
    }
}

impl Caches {
    /// A scale-down spares the primary until the first server, which always stays, has its data.
    fn safe_replicas(&self, pass: &Pass<Cache>, servers: &Component, spec: &CacheSpec, members: &[Member]) -> i32 {
        let first = format!("{}-0", servers.name());
        let number = self.notes.get(pass, PRIMARY).and_then(|name| name.rsplit('-').next()?.parse::<u8>().ok());
        match number {
            Some(number) if !members.iter().any(|it| it.name() == first && it.is_ready()) => {
                spec.replicas.max(i32::from(number) + 1)
            }
            _ => spec.replicas,
        }
    }

    async fn restore(
        &self,
        pass: &Pass<Cache>,
        servers: &Component,
        spec: &CacheSpec,
        members: &[Member],
    ) -> Result<Outcome> {
        let last = self.notes.get(pass, RESTORED);
        let Some(restore) = spec.restore.as_ref().filter(|it| Some(&it.file) != last.as_ref()) else {
            return Ok(Outcome::done());
        };
        if !members.is_empty() {
            let message = "servers run already, and backups wait; remove spec.restore, or give it to a new Cache";
            return Ok(Outcome::not_ready("RestoreRefused", message));
        }
        let first = format!("data-{}-0", servers.name());
        self.claims.ensure(pass, volume_claim(&first, &spec.storage)).await?;
        let restored = self.jobs.run_once(pass, pods::restore(servers, spec, restore, &first)).await?;
        if restored.is_done() {
            self.notes.set(pass, RESTORED, Some(&restore.file)).await?;
        }
        Ok(restored)
    }

    async fn passwords(&self, pass: &Pass<Cache>, servers: &Component, spec: &CacheSpec) -> Result<Passwords> {
        let admin = self.secrets.generate(pass, &servers.part("admin"), 0).await?.current();
        if let Some(own) = &spec.password {
            return Ok(Passwords { admin, current: own.clone(), previous: own.clone() });
        }
        let generated = self.secrets.generate(pass, &servers.part("password"), spec.password_rotation).await?;
        Ok(Passwords { admin, current: generated.current(), previous: generated.previous() })
    }

    /// The steps have this order so that a crash between any two leaves at most one pod that clients can write to.
    async fn keep_one_primary(
        &self,
        pass: &Pass<Cache>,
        service: &Component,
        replicas: i32,
        members: &[Member],
    ) -> Result<Outcome> {
        let noted = self.notes.get(pass, PRIMARY);
        let mut servers = Vec::new();
        for member in members {
            let (name, is_running, is_ready) = (member.name(), member.is_running(CONTAINER), member.is_ready());
            let info = self.info(pass, member).await;
            servers.push(Server { name, is_running, is_ready, is_noted: noted.as_deref() == Some(name), info });
        }
        let elected = election::elect(&servers, replicas.try_into()?);
        self.status.update(pass, |status| status.primary = elected.clone().ok().map(str::to_owned));
        let primary = match elected {
            Ok(primary) => primary,
            Err(why) => return Ok(Outcome::not_ready("NoPrimary", why).recheck_after(Duration::from_secs(2))),
        };

        let is_primary = |server: &Server<'_>| server.info.is_some_and(|info| info.is_primary);
        for (member, server) in members.iter().zip(&servers).filter(|(member, _)| member.name() != primary) {
            self.labels.label(pass, member, &[(ROLE, "replica")]).await?;
            if is_primary(server) {
                self.valkey(pass, member, &["replicaof", service.name(), "6379"]).await?;
            }
        }
        self.notes.set(pass, PRIMARY, Some(primary)).await?;
        if let Some((member, server)) = members.iter().zip(&servers).find(|(member, _)| member.name() == primary) {
            self.labels.label(pass, member, &[(ROLE, PRIMARY)]).await?;
            if !is_primary(server) {
                self.valkey(pass, member, &["replicaof", "no", "one"]).await?;
                pass.event("Promoted", format!("{primary} is the primary"));
            }
        }
        Ok(Outcome::done())
    }

    /// A server that has the data may stop once all the others have it too. Readiness says so as well, but seconds late.
    async fn may_stop(&self, pass: &Pass<Cache>, next: Member, members: &[Member]) -> Result<Outcome> {
        let has_the_data = |info: Info| info.is_primary || info.is_linked;
        if !next.is_ready() && !self.info(pass, &next).await.is_some_and(has_the_data) {
            return Ok(Outcome::done());
        }
        for other in members {
            if other.name() != next.name() && !self.info(pass, other).await.is_some_and(has_the_data) {
                return Ok(Outcome::not_ready("Updating", format!("waiting for {} to catch up", other.name())));
            }
        }
        Ok(Outcome::done())
    }

    async fn info(&self, pass: &Pass<Cache>, member: &Member) -> Option<Info> {
        if !member.is_running(CONTAINER) {
            return None;
        }
        let answer = self.valkey(pass, member, &["info"]).await;
        Info::parse(&answer.inspect_err(|error| tracing::info!("{error}")).ok()?)
    }

    async fn valkey(&self, pass: &Pass<Cache>, member: &Member, command: &[&str]) -> Result<String> {
        let line = [&["valkey-cli", "-e", "--user", "operator"], command].concat();
        self.commands.exec(pass, member, CONTAINER, &line).await
    }
}

fn operator() -> Operator {
    Operator::new("cache-operator", "example.com").crd::<Cache>().controller("cache", Caches::new)
}

fn main() -> std::process::ExitCode {
    operator().main()
}

#[cfg(test)]
mod tests;
