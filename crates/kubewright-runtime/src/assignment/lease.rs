//! What a Lease means, and how it changes. No time in the Lease is ever read, so clock skew cannot matter.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use tokio::time::Instant;

/// Replaces exactly this version of a Lease, or creates it if it has none.
pub(super) async fn store(api: &Api<Lease>, lease: &Lease) -> kube::Result<Lease> {
    let params = PostParams::default();
    match lease.resource_version() {
        Some(_) => api.replace(&lease.name_any(), &params, lease).await,
        None => api.create(&params, lease).await,
    }
}

pub(super) fn holder(lease: &Lease) -> Option<&str> {
    lease
        .spec
        .as_ref()?
        .holder_identity
        .as_deref()
        .filter(|holder| !holder.is_empty())
}

/// What a standby has seen of the Lease.
#[derive(Default)]
pub(super) struct Observation {
    pub(super) lease: Option<Lease>,
    /// When the Lease may be taken, by this process's clock.
    pub(super) free_at: Option<Instant>,
}

impl Observation {
    pub(super) fn see(&mut self, lease: Option<Lease>, me: &str, fallback: Duration, now: Instant) {
        if self.free_at.is_some() && self.lease.as_ref().map(|old| &old.spec) == lease.as_ref().map(|new| &new.spec) {
            self.lease = lease;
            return;
        }
        // The holder of a deleted Lease does not know yet, and is still writing.
        let held = lease
            .as_ref()
            .or(self.lease.as_ref())
            .filter(|lease| holder(lease).is_some_and(|holder| holder != me));
        let wait = held.map_or(Duration::ZERO, |lease| {
            let seconds = lease
                .spec
                .as_ref()
                .and_then(|spec| u64::try_from(spec.lease_duration_seconds?).ok());
            seconds.map_or(fallback, Duration::from_secs)
        });
        *self = Self {
            lease,
            free_at: Some(now + wait),
        };
    }
}

/// `lease`, taken or renewed by `me`.
pub(super) fn held(mut lease: Lease, me: &str, duration: Duration, now: MicroTime) -> Lease {
    let renewing = holder(&lease) == Some(me);
    let existed = lease.spec.is_some();
    let spec = lease.spec.get_or_insert_default();
    if !renewing {
        spec.holder_identity = Some(me.to_owned());
        spec.acquire_time = Some(now.clone());
        spec.lease_transitions = Some(spec.lease_transitions.unwrap_or(0).saturating_add(existed.into()));
    }
    spec.renew_time = Some(now);
    // It is rounded up, since standbys must never wait less than we think they do.
    spec.lease_duration_seconds = Some(duration.as_secs_f64().ceil() as i32);
    lease
}

pub(super) fn released(mut lease: Lease, now: MicroTime) -> Lease {
    let lease_transitions = lease.spec.and_then(|spec| spec.lease_transitions);
    lease.spec = Some(LeaseSpec {
        holder_identity: Some(String::new()),
        lease_duration_seconds: Some(1),
        acquire_time: Some(now.clone()),
        renew_time: Some(now),
        lease_transitions,
        ..LeaseSpec::default()
    });
    lease
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;

    use super::*;

    const TERM: Duration = Duration::from_secs(15);

    fn by(holder: &str, wall_clock: i64) -> Lease {
        held(
            Lease::default(),
            holder,
            TERM,
            MicroTime(Timestamp::from_second(wall_clock).unwrap()),
        )
    }

    #[test]
    fn a_standby_counts_from_the_last_change_that_it_saw() {
        let mut seen = Observation::default();
        let start = Instant::now();
        let second = Duration::from_secs(1);
        let mut see = |lease, at| {
            seen.see(lease, "me", Duration::ZERO, at);
            seen.free_at.unwrap()
        };
        assert_eq!(
            see(Some(by("other", 0)), start),
            start + TERM,
            "a renewal in 1970 is not an expired one"
        );
        assert_eq!(
            see(Some(by("other", 0)), start + second),
            start + TERM,
            "a relist is no renewal"
        );
        assert_eq!(
            see(Some(by("other", 9_000_000_000)), start + second),
            start + second + TERM
        );
        assert_eq!(
            see(None, start + second * 2),
            start + second * 2 + TERM,
            "a deleted Lease is still held"
        );
        assert_eq!(
            see(Some(released(by("other", 0), MicroTime(Timestamp::UNIX_EPOCH))), start),
            start
        );
    }
}
