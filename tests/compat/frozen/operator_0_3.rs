//! The operator that stored `stored/0.3.0.json`. Edit it as the upgrade steps say, but keep what it declares.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, ServiceAccount};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kubewright::kit::{GeneratedSecrets, Jobs, Schedule, StatefulSets, volume_claim};
use kubewright::outside::*;
use kubewright::prelude::*;
use kubewright::{Fields, Notes};
use serde_json::{from_value, json};

#[resource(group = "frozen.example.com", version = "v1")]
pub struct VaultSpec {
    image: String,
    size: Quantity,
    backups: Schedule,
}

#[derive(Handles)]
struct Vaults {
    sets: StatefulSets,
    secrets: GeneratedSecrets,
    jobs: Jobs,
    notes: Notes,
    deployments: Owned<Deployment>,
    #[owned(first_value = "data.seed")]
    settings: Owned<ConfigMap>,
    claims: Owned<PersistentVolumeClaim>,
    accounts: Watched<ServiceAccount>,
    #[fields]
    account_fields: Fields<ServiceAccount>,
}

impl Reconciler for Vaults {
    type Target = Vault;

    async fn reconcile(&self, vault: &Vault, pass: &Pass<Vault>) -> Result<Outcome> {
        let spec = &vault.spec;
        let servers = Component::new(vault, "vault");
        if self.notes.get(pass, "since").is_none() {
            self.notes.set(pass, "since", Some(&pass.now().to_string())).await?;
        }
        let password = self.secrets.generate(pass, &servers.part("password"), 0).await?;
        let server = container("server", &spec.image).with_secret_env("PASSWORD", &password.current());
        let pod = self
            .secrets
            .restart_on_change(pass, &servers, servers.pod([server]))
            .await?;
        let set = servers.stateful_set(1, pod, [volume_claim("data", &spec.size)]);
        let (_, volumes) = self.sets.apply(pass, set).await?;
        self.claims.apply(pass, volume_claim("archive", &spec.size)).await?;
        let settings = json!({"metadata": servers.metadata(), "data": {"seed": "first"}});
        self.settings.apply(pass, from_value(settings)?).await?;
        if let Some(account) = self.accounts.get(pass, "tenant")? {
            let label = json!({"metadata": {"labels": {"vault": servers.name()}}});
            self.account_fields.apply(pass, &account, label).await?;
        }

        // The variable stands for a change to this code, whose restart is paced.
        let build = std::env::var("FROZEN_BUILD")?;
        let web = servers.part("web");
        let pod = web.pod([container("web", &spec.image).with_env("BUILD", build)]);
        self.deployments.apply(pass, web.deployment(1, pod)).await?;

        let job = |name: &str| {
            let part = servers.part(name);
            part.job(part.pod([container(name, &spec.image)]))
        };
        let prepared = self.jobs.run_once(pass, job("prepare")).await?;
        let backed_up = self.jobs.run_on_schedule(pass, &spec.backups, job("backup")).await?;
        Ok(volumes.and(prepared).and(backed_up))
    }
}

/// The outside system: a file that has the mark of each entry, by its name.
struct Register;

impl Register {
    fn read() -> Result<BTreeMap<String, String>> {
        Ok(serde_json::from_slice(&std::fs::read(std::env::var(
            "FROZEN_OUTSIDE",
        )?)?)?)
    }

    fn edit(change: impl FnOnce(&mut BTreeMap<String, String>) -> Option<String>) -> Result<()> {
        let mut entries = Self::read()?;
        change(&mut entries);
        Ok(std::fs::write(
            std::env::var("FROZEN_OUTSIDE")?,
            json!(entries).to_string(),
        )?)
    }
}

impl Client for Register {
    fn account(&self) -> &str {
        "register"
    }
}

impl Provider<String> for Register {
    type State = ();
    const FOUND_BY: FoundBy = FoundBy::Mark;
    const HOLDS_DATA: bool = true;

    fn name(name: &String) -> Option<&str> {
        Some(name)
    }

    async fn find(&self, which: &Which) -> Result<Vec<Found<()>>> {
        let mut entries = Self::read()?;
        entries.retain(|name, mark| which.is_its_mark(mark) || which.name.as_ref() == Some(name));
        Ok(entries
            .into_iter()
            .map(|(name, mark)| Found::new(name, Some(mark), ()))
            .collect())
    }

    fn compare(_: &String, (): &(), _: &mut Diff) {}

    async fn create(&self, name: &String, which: &Which) -> Result<String> {
        Self::edit(|entries| entries.insert(name.clone(), which.mark.clone())).map(|()| name.clone())
    }

    async fn update(&self, _: &Found<()>, name: &String, which: &Which) -> Result<()> {
        self.create(name, which).await.map(drop)
    }

    async fn delete(&self, found: &Found<()>) -> Result<()> {
        Self::edit(|entries| entries.remove(&found.id))
    }
}

#[resource(group = "frozen.example.com", version = "v1")]
pub struct MemberSpec {
    vault: String,
}

#[derive(Handles)]
struct Members {
    #[handle(Accounts::new(setup, &Clients::one(Limits::default(), async || Ok(Register))))]
    accounts: Accounts<Register>,
    #[handle(Managed::new(setup, "entry", &accounts))]
    entries: Managed<Register, String>,
    #[handle(Uses::new(setup))]
    vaults: Uses<Vault>,
    #[handle(ConnectionSecrets::new(setup))]
    logins: ConnectionSecrets,
}

impl Reconciler for Members {
    type Target = Member;

    async fn reconcile(&self, member: &Member, pass: &Pass<Member>) -> Result<Outcome> {
        let (name, vault) = (member.name_any(), self.vaults.get(pass, &member.spec.vault).await?);
        self.logins
            .apply(pass, &name, 0, [("host", vault.name_any().as_str())])
            .await?;
        self.entries.apply(pass, &self.accounts.only()?, "main", &name).await?;
        Ok(Outcome::done())
    }
}

fn main() -> std::process::ExitCode {
    Operator::new("frozen", "frozen.example.com")
        .crd::<Vault>()
        .crd::<Member>()
        .controller("vault", Vaults::new)
        .controller("member", Members::new)
        .main()
}
