//! What runs in the pods. Users' text reaches the scripts only in variables, so it cannot become a command.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::PodTemplateSpec;
use kubewright::Result;
use kubewright::kit::{Amount, Component, ContainerExt, PodTemplateExt, SecretKey, container};

use crate::api::{Backup, CacheSpec, Restore};

pub const CONTAINER: &str = "valkey";
pub const PORT: (&str, u16) = ("valkey", 6379);

/// Every server starts as a replica of the Service, so no restart makes a second primary. Only the operator promotes.
const SERVE: &str = r#"exec valkey-server - --dir /data --appendonly yes --maxmemory "$MAX_MEMORY" \
  --replicaof "$PRIMARY" 6379 --primaryuser operator --primaryauth "$VALKEYCLI_AUTH" \
  --user operator on ">$VALKEYCLI_AUTH" '~*' '&*' +@all \
  --user default on ">$PASSWORD" ">$PREVIOUS" '~*' '&*' +@all -@admin <<END
$SETTINGS
END"#;

const IS_READY: &str = "valkey-cli --user operator info replication | grep -qE 'role:master|master_link_status:up'";

/// A file gets its name once it is whole, and only then is an old one removed.
const BACK_UP: &str = r#"cd /backup && valkey-cli -h "$PRIMARY" --user operator --rdb "$PRIMARY.part" &&
mv "$PRIMARY.part" "${PRIMARY}_$(date -u +%Y%m%dT%H%M%SZ).rdb" &&
ls -r "$PRIMARY"_*.rdb | tail -n "+$((KEEP + 1))" | while read -r old; do rm "$old"; done"#;

/// Valkey takes a snapshot under this name for the start of its log. Data that is there already is never overwritten.
const RESTORE: &str =
    r#"cd /data && [ ! -e appendonlydir ] && cp "/backup/$FILE" restoring && mv restoring appendonly.aof"#;

pub struct Passwords {
    /// That of the operator, the replicas and the backups. It never changes, so an update cannot cut them off.
    pub admin: SecretKey,
    pub current: SecretKey,
    pub previous: SecretKey,
}

pub fn server(servers: &Component, spec: &CacheSpec, passwords: &Passwords) -> Result<PodTemplateSpec> {
    let mut valkey = container(CONTAINER, &spec.image)
        .with_command(["sh", "-c", SERVE])
        .with_env("PRIMARY", servers.name())
        .with_env("MAX_MEMORY", Amount::of(&spec.memory)?.percent(50).whole())
        .with_secret_env("VALKEYCLI_AUTH", &passwords.admin)
        .with_secret_env("PASSWORD", &passwords.current)
        .with_secret_env("PREVIOUS", &passwords.previous)
        .with_port(PORT.0, PORT.1)
        .with_mount("data", "/data")
        .with_memory(&spec.memory)
        .with_readiness_command(["sh", "-c", IS_READY]);
    if let Some(settings) = &spec.settings {
        valkey = valkey.with_config_env("SETTINGS", settings);
    }
    servers.pod([valkey]).with_overrides(&spec.pod)
}

pub fn backup(servers: &Component, spec: &CacheSpec, backup: &Backup, passwords: &Passwords) -> Job {
    let copy = container("backup", &spec.image)
        .with_command(["sh", "-c", BACK_UP])
        .with_env("PRIMARY", servers.name())
        .with_env("KEEP", backup.schedule.keep())
        .with_secret_env("VALKEYCLI_AUTH", &passwords.admin)
        .with_mount("backup", "/backup");
    let part = servers.part("backup");
    let mut job = part.job(part.pod([copy]).with_claim("backup", &backup.claim));
    // A pod that cannot start would otherwise hold up every later backup.
    job.spec.get_or_insert_default().active_deadline_seconds = Some(3600);
    job
}

pub fn restore(servers: &Component, spec: &CacheSpec, restore: &Restore, into: &str) -> Job {
    let copy = container("restore", &spec.image)
        .with_command(["sh", "-c", RESTORE])
        .with_env("FILE", &restore.file)
        .with_mount("backup", "/backup")
        .with_mount("data", "/data");
    // A Job runs once for its name, so another file gets another try.
    let part = servers.part("restore").part(&restore.file);
    part.job(part.pod([copy]).with_claim("backup", &restore.claim).with_claim("data", into))
}
