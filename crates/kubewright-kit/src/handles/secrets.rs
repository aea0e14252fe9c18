use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{PodTemplateSpec, Secret};
use kubewright_api::SecretKey;
use kubewright_runtime::{Direct, Error, Owned, OwnedOptions, Pass, Reconciler, Result, Setup, Watched};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};

use super::{annotated, namespace_or_home};
use crate::Component;
use crate::decide::references::{self, Data, Reference, SECRET};

const CURRENT: &str = "password";
const PREVIOUS: &str = "previous";
const ROTATION: &str = "rotation";

/// The Secrets that a spec names, and generated ones. A change to one that a pass has used wakes the Target.
///
/// If one is missing, or lacks the key, the pass waits with the reason `SecretMissing`.
///
/// ```
/// # use k8s_openapi::api::core::v1::PodTemplateSpec;
/// # use kubewright_kit::*;
/// # use kubewright_runtime::{Pass, Result};
/// async fn pod<T>(secrets: &Secrets, pass: &Pass<T>, db: &Component, rotation: u32) -> Result<PodTemplateSpec> {
///     let password = secrets.generate(pass, &db.part("password"), rotation).await?;
///     let pod = db.pod([container("main", "db:1").with_secret_env("PASSWORD", &password.current())]);
///     secrets.restart_on_change(pass, db, pod).await
/// }
/// ```
pub struct Secrets {
    all: Watched<Secret>,
    generated: Owned<Secret>,
    live: Direct<Secret>,
}

/// Where a generated password is stored. It does not hold the value.
#[derive(Clone, Debug)]
pub struct Password {
    secret: String,
}

impl Password {
    /// The key `password`.
    pub fn current(&self) -> SecretKey {
        SecretKey::new(&self.secret, CURRENT)
    }

    /// The key `previous`. A server that accepts both cuts off no client during a rotation. Until the first, they are equal.
    pub fn previous(&self) -> SecretKey {
        SecretKey::new(&self.secret, PREVIOUS)
    }
}

impl Secrets {
    /// It caches the metadata of Secrets, and the data of only those that are used or generated.
    pub fn new<R: Reconciler>(setup: &mut Setup<R>) -> Self {
        Self {
            all: setup.watches(),
            // Volumes outlive the Target, and are of no use without their password.
            generated: setup.owns_with(OwnedOptions::default().retain(true)),
            live: setup.direct(["get"]),
        }
    }

    /// The value of a key, in the Target's namespace.
    pub async fn read<T>(&self, pass: &Pass<T>, from: &SecretKey) -> Result<Vec<u8>> {
        let reference = Reference::to_key(from.name(), from.key());
        let mut data = self.select(pass, namespace_or_home(pass, None)?, &reference).await?;
        Ok(data.remove(from.key()).unwrap_or_default())
    }

    /// Keeps a random password of 48 hex digits in the Secret that has the part's name. It outlives the Target.
    ///
    /// It is replaced once each time that `rotation` is higher than ever before. So going back to an older spec changes nothing.
    pub async fn generate<T>(&self, pass: &Pass<T>, part: &Component, rotation: u32) -> Result<Password> {
        let fresh = random_password()?;
        let stored = self
            .generated
            .ensure(pass, password_secret(part, &fresh, &fresh, rotation))
            .await?;
        let last_rotation = rotation_of(&data_of(&stored.object()?));
        if rotation > last_rotation {
            // If the cache were behind, a second rotation would drop a password that clients have.
            let api = self.live.namespaced(pass, namespace_or_home(pass, part.namespace())?);
            let live = data_of(&api.get(part.name()).await?);
            if rotation > rotation_of(&live) {
                let previous = live.get(CURRENT).unwrap_or(&fresh);
                self.generated
                    .apply(pass, password_secret(part, &fresh, previous, rotation))
                    .await?;
                pass.event(
                    "PasswordRotated",
                    format!("the Secret {} has a new password", part.name()),
                );
            }
        } else if rotation < last_rotation {
            let note = format!(
                "the Secret {} is at rotation {last_rotation}; set a higher number to rotate it",
                part.name()
            );
            pass.warning("RotationBehind", note);
        }
        Ok(Password {
            secret: part.name().to_owned(),
        })
    }

    /// Adds the annotation `checksum/secrets`, of every key that the template uses in variables and volumes.
    ///
    /// It is an HMAC, so whoever can read the pod cannot test guesses against it. Its key is in the Secret `<name>-restart-key`,
    /// so a restore from backup restarts nothing.
    pub async fn restart_on_change<T>(
        &self,
        pass: &Pass<T>,
        of: &Component,
        pod: PodTemplateSpec,
    ) -> Result<PodTemplateSpec> {
        let namespace = namespace_or_home(pass, of.namespace())?;
        let mut used = BTreeMap::<String, Data>::new();
        for reference in references::used_by(&pod, &SECRET) {
            let data = self.select(pass, namespace, &reference).await?;
            used.entry(reference.name).or_default().extend(data);
        }
        if used.is_empty() {
            return Ok(pod);
        }
        let stored = self.generate(pass, &of.part("restart-key"), 0).await?;
        let key = self
            .select(pass, namespace, &Reference::to_key(&stored.secret, CURRENT))
            .await?
            .remove(CURRENT);
        let key = hmac::Key::new(hmac::HMAC_SHA256, &key.unwrap_or_default());
        let checksum = hmac::sign(&key, references::fingerprint(&used).as_bytes());
        Ok(annotated(pod, "checksum/secrets", checksum.as_ref()))
    }

    async fn select<T>(&self, pass: &Pass<T>, namespace: &str, reference: &Reference) -> Result<Data> {
        // A child shows what this very pass has written, and needs no request.
        let data = match self.generated.get_in(pass, namespace, &reference.name)? {
            Some(child) => Some(data_of(&child.object()?)),
            None => self
                .all
                .fetch_in(pass, namespace, &reference.name)
                .await?
                .as_deref()
                .map(data_of),
        };
        reference
            .select(&SECRET, data)
            .map_err(|missing| Error::waiting("SecretMissing", missing))
    }
}

fn random_password() -> Result<Vec<u8>> {
    let mut random = [0; 24];
    SystemRandom::new()
        .fill(&mut random)
        .map_err(|_| "the system gives no random numbers")?;
    Ok(hex::encode(random).into_bytes())
}

fn password_secret(part: &Component, current: &[u8], previous: &[u8], rotation: u32) -> Secret {
    let rotation = rotation.to_string();
    let data = [
        (CURRENT, current),
        (PREVIOUS, previous),
        (ROTATION, rotation.as_bytes()),
    ];
    Secret {
        metadata: part.metadata(),
        data: Some(
            data.map(|(key, value)| (key.to_owned(), ByteString(value.to_vec())))
                .into(),
        ),
        ..Secret::default()
    }
}

fn data_of(secret: &Secret) -> Data {
    secret
        .data
        .iter()
        .flatten()
        .map(|(key, value)| (key.clone(), value.0.clone()))
        .collect()
}

fn rotation_of(data: &Data) -> u32 {
    let text = data.get(ROTATION).and_then(|value| str::from_utf8(value).ok());
    text.and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}
