use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PodTemplateSpec, Secret};
use kube::ResourceExt;
use kube::api::ListParams;
use kubewright_api::SecretKey;
use kubewright_runtime::internal::DeclaredNotes;
use kubewright_runtime::{Direct, Error, Handle, Notes, Owned, OwnedOptions, Pass, Reconciler, Result, Setup};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};

use super::secrets::{Secrets, data_of, selected};
use super::{annotated, namespace_or_home};
use crate::Component;
use crate::build::INSTANCE;
use crate::decide::claims::{self, OPENED_BY};
use crate::decide::references::{self, Data, Reference, SECRET};

const CURRENT: &str = "password";
const PREVIOUS: &str = "previous";
const ROTATION: &str = "rotation";
/// The claims are not watched.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

/// Generates passwords, and restarts pods when a Secret changes. It also reads, as [`Secrets`] does.
///
/// It brings the rights to write Secrets and to list claims.
///
/// ```
/// # use k8s_openapi::api::core::v1::PodTemplateSpec;
/// # use kubewright_kit::*;
/// # use kubewright_runtime::{Pass, Result};
/// async fn pod<T>(secrets: &GeneratedSecrets, pass: &Pass<T>, db: &Component, rotation: u32) -> Result<PodTemplateSpec> {
///     let password = secrets.generate(pass, &db.part("password"), rotation).await?;
///     let pod = db.pod([container("main", "db:1").with_secret_env("PASSWORD", &password.current())]);
///     secrets.restart_on_change(pass, db, pod).await
/// }
/// ```
pub struct GeneratedSecrets {
    all: Secrets,
    generated: Owned<Secret>,
    live: Direct<Secret>,
    claims: Direct<PersistentVolumeClaim>,
    notes: Notes,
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

impl<R: Reconciler> Handle<R> for GeneratedSecrets {
    fn declare(setup: &mut Setup<R>) -> Self {
        Self::new(setup)
    }
}

impl GeneratedSecrets {
    /// It caches the metadata of Secrets, and the data of only those that are used or generated.
    pub fn new<R: Reconciler>(setup: &mut Setup<R>) -> Self {
        Self {
            all: Secrets::new(setup),
            // Volumes outlive the Target, and are of no use without their password.
            generated: setup.owns_with(OwnedOptions::default().retain(true)),
            live: setup.direct(["get"]),
            claims: setup.direct(["list"]),
            notes: setup.notes(),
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
    /// If the Secret is lost, this fails with the reason `SecretLost` until it is back, or `rotation` is raised.
    pub async fn generate<T>(&self, pass: &Pass<T>, part: &Component, rotation: u32) -> Result<Password> {
        let note = format!("key.{}", part.name());
        let noted = self
            .notes
            .declare(pass, &note)
            .and_then(|text| text.parse::<u32>().ok());
        let name = part.name();
        let stored = self.stored(pass, part, rotation).await?;
        let secret = match &stored {
            Some(data) if rotation <= rotation_of(data) => password_secret(part, data),
            _ => password_secret(part, &rotated(stored.as_ref(), random_password()?, rotation)),
        };
        // Of a lost Secret, only the note knows the rotation.
        let last_rotation = stored.as_ref().map(rotation_of).or(noted);
        match last_rotation {
            Some(last) if rotation > last => {
                self.generated.apply(pass, secret.clone()).await?;
                pass.event("PasswordRotated", format!("the Secret {name} has a new password"));
            }
            Some(last) if rotation < last => {
                let note = format!("the Secret {name} is at rotation {last}; set a higher number to rotate it");
                pass.warning("RotationBehind", note);
            }
            Some(_) => {}
            None => self.require_no_old_claim(pass, part).await?,
        }
        self.generated.ensure(pass, secret).await?;
        let reached = rotation.max(last_rotation.unwrap_or(0));
        self.notes.set_later(pass, &note, Some(&reached.to_string()));
        Ok(Password {
            secret: name.to_owned(),
        })
    }

    /// The data of a generated Secret. One that has lost its label is in no cache. And if the cache were behind, a second
    /// rotation would drop a password that clients have.
    async fn stored<T>(&self, pass: &Pass<T>, part: &Component, rotation: u32) -> Result<Option<Data>> {
        let namespace = namespace_or_home(pass, part.namespace())?;
        if let Some(cached) = self.generated.get_in(pass, namespace, part.name())? {
            let data = data_of(&cached.object()?);
            if rotation <= rotation_of(&data) {
                return Ok(Some(data));
            }
        }
        let live = self.live.namespaced(pass, namespace).get_opt(part.name()).await?;
        Ok(live.as_ref().map(data_of))
    }

    /// A Target that was deleted and created again has no notes, but its claims are still there.
    async fn require_no_old_claim<T>(&self, pass: &Pass<T>, part: &Component) -> Result<()> {
        let api = self.claims.namespaced(pass, namespace_or_home(pass, part.namespace())?);
        let of_the_target = ListParams::default().labels(&format!("{INSTANCE}={}", part.instance()));
        let found = api.list(&of_the_target).await?;
        let Some(claim) = found.iter().find(|claim| claims::is_opened_by(claim, part.name())) else {
            return Ok(());
        };
        let message = format!(
            "the Secret {} has gone, and a new password would not open the data on the claim {}; restore the Secret, or delete \
             the claims, or ask for a new password by removing their annotation {OPENED_BY}",
            part.name(),
            claim.name_any()
        );
        Err(Error::waiting("SecretLost", message).retry_after(LOOK_AGAIN))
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
        match self.generated.get_in(pass, namespace, &reference.name)? {
            Some(child) => selected(reference, Some(&child.object()?)),
            None => self.all.select(pass, namespace, reference).await,
        }
    }
}

fn random_password() -> Result<Vec<u8>> {
    let mut random = [0; 24];
    SystemRandom::new()
        .fill(&mut random)
        .map_err(|_| "the system gives no random numbers")?;
    Ok(hex::encode(random).into_bytes())
}

/// The data that has `fresh` for its password, and keeps the last one.
fn rotated(last: Option<&Data>, fresh: Vec<u8>, rotation: u32) -> Data {
    let previous = last.and_then(|last| last.get(CURRENT)).unwrap_or(&fresh).clone();
    let data = [
        (CURRENT, fresh),
        (PREVIOUS, previous),
        (ROTATION, rotation.to_string().into_bytes()),
    ];
    data.map(|(key, value)| (key.to_owned(), value)).into()
}

fn password_secret(part: &Component, data: &Data) -> Secret {
    let data = data.iter().map(|(key, value)| (key.clone(), ByteString(value.clone())));
    Secret {
        metadata: part.metadata(),
        data: Some(data.collect()),
        ..Secret::default()
    }
}

fn rotation_of(data: &Data) -> u32 {
    let text = data.get(ROTATION).and_then(|value| str::from_utf8(value).ok());
    text.and_then(|text| text.trim().parse().ok()).unwrap_or(0)
}
