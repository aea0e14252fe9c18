//! What the certificate Secret should hold next.
//!
//! A CA and its one certificate are replaced together, in two steps. With a third of their life left, a `next` pair is
//! made and its CA joins the bundle. Once the API server has trusted that bundle for a while, `next` is served. The old
//! CA stays in the bundle until it expires, for replicas that have not switched yet.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::ByteString;

use super::issue;
use super::pair::Pair;

const END_OF_CERTIFICATE: &str = "-----END CERTIFICATE-----\n";

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Material {
    pub(super) bundle: String,
    pub(super) current: Pair,
    next: Option<Pair>,
}

impl Material {
    pub(super) fn from_data(data: &BTreeMap<String, ByteString>) -> Option<Self> {
        let text = |name: &str| String::from_utf8(data.get(name)?.0.clone()).ok();
        let pair = |stem: &str| {
            Some(Pair {
                certificate: text(&format!("{stem}.crt"))?,
                key: text(&format!("{stem}.key"))?,
            })
        };
        Some(Self {
            bundle: text("ca.crt")?,
            current: pair("tls")?,
            next: pair("next"),
        })
    }

    pub(super) fn to_data(&self) -> BTreeMap<String, ByteString> {
        let mut files = vec![
            ("ca.crt", &self.bundle),
            ("tls.crt", &self.current.certificate),
            ("tls.key", &self.current.key),
        ];
        files.extend(
            self.next
                .iter()
                .flat_map(|next| [("next.crt", &next.certificate), ("next.key", &next.key)]),
        );
        files
            .into_iter()
            .map(|(name, text)| (name.to_owned(), ByteString(text.clone().into_bytes())))
            .collect()
    }
}

pub(super) struct Policy {
    pub(super) host: String,
    pub(super) validity: Duration,
}

impl Policy {
    /// How long every API server gets to pick up a new bundle.
    fn overlap(&self) -> Duration {
        (self.validity / 10).min(Duration::from_secs(300))
    }

    fn until_renewal(&self, material: &Material, now: i64) -> Duration {
        let left = issue::expiry(&material.current.certificate).map_or(0, |expiry| expiry - now);
        Duration::from_secs(left.try_into().unwrap_or(0)).saturating_sub(self.validity / 3)
    }

    /// Fails, saying why, unless the API server would accept the current certificate.
    pub(super) fn verify(&self, material: &Material, now: i64) -> Result<(), String> {
        issue::verify(&material.bundle, &material.current, &self.host, now)
    }

    /// `known` is the stored material and then this replica's last copy, which restores a deleted or damaged Secret with
    /// no change of trust. `trusted_for` is how long its bundle has been injected everywhere.
    pub(super) fn plan<'a>(
        &self,
        known: impl IntoIterator<Item = &'a Material>,
        trusted_for: impl Fn(&str) -> Duration,
        now: i64,
    ) -> Result<Material, rcgen::Error> {
        let Some(material) = known.into_iter().find(|material| self.verify(material, now).is_ok()) else {
            let (bundle, current) = issue::issue(&self.host, now, self.validity)?;
            return Ok(Material {
                bundle,
                current,
                next: None,
            });
        };
        let is_usable = |next: &&Pair| issue::verify(&material.bundle, next, &self.host, now).is_ok();
        let next = material.next.as_ref().filter(is_usable);
        Ok(match next {
            Some(next) if trusted_for(&material.bundle) >= self.overlap() => Material {
                bundle: material.bundle.clone(),
                current: next.clone(),
                next: None,
            },
            None if self.until_renewal(material, now).is_zero() => {
                let (authority, next) = issue::issue(&self.host, now, self.validity)?;
                let authorities = material.bundle.split_inclusive(END_OF_CERTIFICATE);
                let bundle = authorities
                    .filter(|old| issue::expiry(old) > Some(now))
                    .chain([authority.as_str()])
                    .collect();
                Material {
                    bundle,
                    current: material.current.clone(),
                    next: Some(next),
                }
            }
            _ => Material {
                next: next.cloned(),
                ..material.clone()
            },
        })
    }

    /// How long `plan` will leave `material` as it is.
    pub(super) fn quiet_time(&self, material: &Material, trusted_for: Duration, now: i64) -> Duration {
        match material.next {
            Some(_) => self.overlap().saturating_sub(trusted_for),
            None => self.until_renewal(material, now),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 24 * 3600;
    const START: i64 = 1_800_000_000;

    fn plan(host: &str, known: &[&Material], trusted_seconds: u64, day: i64) -> Material {
        let policy = Policy {
            host: host.into(),
            validity: Duration::from_secs(90 * DAY as u64),
        };
        policy
            .plan(
                known.iter().copied(),
                |_| Duration::from_secs(trusted_seconds),
                START + day * DAY,
            )
            .unwrap()
    }

    #[test]
    fn a_new_certificate_is_served_only_after_its_authority_is_trusted() {
        let first = plan("a.svc", &[], 0, 0);
        assert!(plan("a.svc", &[&first], 999, 59) == first);
        let announced = plan("a.svc", &[&first], 999, 61);
        assert!(announced.current == first.current && announced.bundle.starts_with(&first.bundle));
        assert!(plan("a.svc", &[&announced], 299, 70) == announced);
        let second = plan("a.svc", &[&announced], 300, 70);
        assert!(Some(&second.current) == announced.next.as_ref() && second.bundle == announced.bundle);
        let third = plan("a.svc", &[&second], 999, 125);
        assert_eq!(third.bundle.matches(END_OF_CERTIFICATE).count(), 2);
        assert!(!third.bundle.contains(&first.bundle) && Material::from_data(&third.to_data()) == Some(third));
    }

    #[test]
    fn unusable_material_is_restored_or_replaced() {
        let good = plan("a.svc", &[], 0, 0);
        let mut damaged = good.clone();
        damaged.current.key = plan("a.svc", &[], 0, 0).current.key;
        assert!(plan("a.svc", &[&damaged, &good], 0, 1) == good);
        let stranger = plan("a.svc", &[], 0, 0);
        for bundle in [stranger.bundle, good.current.certificate.clone(), "text".into()] {
            let untrusted = Material { bundle, ..good.clone() };
            assert!(plan("a.svc", &[&untrusted, &good], 0, 1) == good);
        }
        let with_bad_next = Material {
            next: Some(stranger.current),
            ..good.clone()
        };
        assert!(plan("a.svc", &[&with_bad_next], 999, 1) == good);
        assert!(plan("moved.svc", &[&good], 0, 1).current != good.current);
        assert!(plan("a.svc", &[&good], 0, 91).current != good.current);
    }
}
