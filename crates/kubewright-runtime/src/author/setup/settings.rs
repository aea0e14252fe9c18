use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kubewright_api::Grant;

use super::Setup;
use crate::author::Reconciler;
use crate::controller::RateLimit;
use crate::model::Backoff;
use crate::pass::state::Rules;
use crate::queue::Capacity;

/// # Pace and other settings
impl<R: Reconciler> Setup<R> {
    /// How many objects can be reconciled at once. A quarter of the workers are kept for objects that are healthy.
    ///
    /// By default there are 8. A pass that has waited a second for the API server, or a tenth of one for anything else, does not
    /// count among them, up to 128 passes in all. A number that you give counts every pass.
    pub fn workers(&mut self, workers: usize) -> &mut Self {
        self.pacing.workers = Capacity::exactly(workers);
        self
    }

    /// How long a pass may go without writing one more object, before it is cancelled and retried. The default is a minute.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.rules.timeout = timeout;
        self
    }

    /// How long a failed object waits.
    pub fn backoff(&mut self, backoff: Backoff) -> &mut Self {
        self.pacing.backoff = backoff;
        self
    }

    /// Starts at most this many passes a second over all objects, after a first `burst`. By default there is no limit.
    pub fn rate_limit(&mut self, per_second: f64, burst: u32) -> &mut Self {
        match Duration::try_from_secs_f64(1.0 / per_second) {
            Ok(interval) if burst > 0 && per_second >= 1e-6 => {
                self.pacing.rate_limit = Some(RateLimit { interval, burst })
            }
            _ => self.problem("a rate limit and its burst must be above zero"),
        }
        self
    }

    /// After this many failures in a row an object is `Stalled`, with an Event, until something changes.
    pub fn retry_limit(&mut self, failures: u32) -> &mut Self {
        self.rules.retry_limit = Some(failures);
        self
    }

    /// How often every healthy object runs although nothing changed. The default is 10 hours.
    pub fn resync(&mut self, period: Duration) -> &mut Self {
        self.pacing.resync = period;
        self
    }

    /// Lets a namespace's deletion end although a cleanup in it cannot, as when its credentials went first.
    ///
    /// Once the Target has been terminating for this long, in a terminating namespace, and its cleanup has failed, hangs or is
    /// waiting, the finalizer is released with an error in the log. By default a finalizer is held for ever.
    pub fn abandon_cleanup_with_namespace(&mut self, after: Duration) -> &mut Self {
        self.rules.abandon_cleanup_after = Some(after);
        self.grant(Grant::of::<Namespace>(["get"]))
    }

    /// Another annotation that pauses a Target, beside `<domain>/paused` and `cluster.x-k8s.io/paused`.
    pub fn pause_annotation(&mut self, annotation: impl Into<String>) -> &mut Self {
        self.rules.pause_annotations.push(annotation.into());
        self
    }

    /// Ignores `<domain>/paused` and `cluster.x-k8s.io/paused`. Nothing then pauses a Target, unless you have a
    /// [`pause_annotation`](Self::pause_annotation) of your own.
    pub fn without_default_pause(&mut self) -> &mut Self {
        let defaults = Rules::new(&self.declarations.identity).pause_annotations;
        self.rules
            .pause_annotations
            .retain(|annotation| !defaults.contains(annotation));
        self
    }

    /// Takes over the children of an earlier operator, which wrote them as these field managers. A kubebuilder
    /// operator's is usually `manager`; `kubectl get --show-managed-fields` tells.
    ///
    /// Its fields become this controller's, so those that you do not declare are removed. Its children that you do not
    /// declare are pruned, if you have a handle for their kind, but its claims and Secrets are retained. Run `plan`
    /// first, and stop the other operator before this one starts.
    pub fn take_over_from<'a>(&mut self, field_managers: impl IntoIterator<Item = &'a str>) -> &mut Self {
        for manager in field_managers {
            if manager.is_empty() || self.declarations.identity.is_field_manager(manager) {
                self.problem(format!(
                    "`{manager}` cannot be an earlier operator's field manager; see `kubectl get --show-managed-fields`"
                ));
            }
            self.rules.predecessor.0.push(manager.to_owned());
        }
        self
    }

    /// Exports each Target's creation and deletion time as a metric. That is one or two series for each object.
    pub fn timestamp_metrics(&mut self) -> &mut Self {
        self.timestamp_metrics = true;
        self
    }

    /// Lets `<operator> plan` run this controller's `reconcile` although it has a finalizer, `Shared` state or an outside
    /// source. Call it once each write of your own is inside [`Pass::effect`](crate::Pass::effect). No cleanup is run.
    pub fn allow_plan(&mut self) -> &mut Self {
        self.allows_plan = true;
        self
    }

    /// Adds an RBAC rule that no handle implies, such as `bind` or `escalate`.
    pub fn grant(&mut self, grant: Grant) -> &mut Self {
        match self.site() {
            Some(site) => site.plan.rules.push(grant.into()),
            None => self.declarations.grants.push(grant),
        }
        self
    }
}
