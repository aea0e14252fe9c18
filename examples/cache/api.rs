//! The `Cache` kind.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kubewright::kit::{ConfigMapKey, PodOverrides, Schedule, SecretKey};
use kubewright::prelude::*;

#[resource(group = "example.com", version = "v1", status = CacheStatus)]
pub struct CacheSpec {
    /// An image with Valkey and a shell.
    pub image: String,
    /// How many servers there are, with the primary.
    #[schemars(range(min = 1, max = 9))]
    pub replicas: i32,
    /// The memory of each server. Half of it is for data, as saving can double that.
    pub memory: Quantity,
    /// The size of each volume. It can only grow.
    pub storage: Quantity,
    /// The clients' password. Without this, one is generated in the Secret `<name>-password`.
    pub password: Option<SecretKey>,
    /// Raise this to replace the generated password. The one before it goes on working.
    #[default]
    pub password_rotation: u32,
    /// More lines for valkey.conf.
    pub settings: Option<ConfigMapKey>,
    #[default]
    pub pod: PodOverrides,
    pub backup: Option<Backup>,
    /// The data that a new Cache starts with.
    pub restore: Option<Restore>,
}

#[part]
pub struct Backup {
    /// The claim that gets the files. Each is named after its time.
    pub claim: String,
    pub schedule: Schedule,
}

#[part]
pub struct Restore {
    /// The claim that holds the backup.
    pub claim: String,
    /// The backup's file.
    pub file: String,
}

#[status]
pub struct CacheStatus {
    /// The pod that takes writes.
    pub primary: Option<String>,
}
