use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kubewright::Runtime;
use kubewright_runtime::internal::Probe;
use parking_lot::Mutex;

/// What `pass.now()` tells an operator in this process.
///
/// It follows the machine's clock until it is first set or advanced, and from then on moves only when it is told to.
/// Moving it forward brings each `recheck_after` and each retry that much nearer. The API server keeps the real time, so
/// start from [`now`](Self::now) if the operator compares with a `creationTimestamp`.
#[derive(Clone, Default)]
pub struct Clock {
    fixed: Arc<Mutex<Option<Timestamp>>>,
    /// How far a fork is ahead of the clock that it follows.
    lead: Arc<Mutex<Duration>>,
    operators: Arc<Mutex<Vec<Weak<Probe>>>>,
}

impl Clock {
    /// The time that it shows.
    pub fn now(&self) -> Timestamp {
        let followed = self.fixed.lock().unwrap_or_else(Timestamp::now);
        followed.checked_add(*self.lead.lock()).unwrap_or(Timestamp::MAX)
    }

    /// Moves it to this time, which may be earlier.
    pub fn set(&self, time: Timestamp) {
        let forward = Duration::try_from(time.duration_since(self.now())).unwrap_or_default();
        *self.fixed.lock() = Some(time);
        for operator in self.operators.lock().iter().filter_map(Weak::upgrade) {
            operator.skip(forward);
        }
    }

    /// Moves it forward.
    pub fn advance(&self, time: Duration) {
        self.set(self.now().checked_add(time).unwrap_or(Timestamp::MAX));
    }

    /// A clock that follows this one, and can run ahead of it.
    pub(crate) fn fork(&self) -> Self {
        Self {
            lead: Arc::default(),
            ..self.clone()
        }
    }

    pub(crate) fn run_ahead(&self, time: Duration) {
        *self.lead.lock() += time;
    }

    /// Makes this the operator's clock. Its timers follow for as long as the result lives.
    pub(crate) fn attach(&self, runtime: &mut Runtime) -> Arc<Probe> {
        let clock = self.clone();
        let probe = Arc::new(Probe::attach(runtime, move || clock.now()));
        let mut operators = self.operators.lock();
        operators.retain(|earlier| earlier.strong_count() > 0);
        operators.push(Arc::downgrade(&probe));
        probe
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Clock").field(&self.now()).finish()
    }
}
