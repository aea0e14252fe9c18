//! The way to one account: whose turn it is, and what happens while the account is failing.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use kubewright_runtime::internal::PassExtensions;
use kubewright_runtime::{Error, Pass, Result};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep, timeout};

use super::credentials::Credentials;
use super::limits::Limits;
use super::setback::{Setback, unavailable};
use crate::decide::budget::Budget;
use crate::provider::Client;

/// How long a pass waits for its turn before it is put off.
const PATIENCE: Duration = Duration::from_secs(1);
/// How many passes may wait for each that works. Background passes get half of the places.
const WAITING_PLACES: usize = 4;
const FIRST_HOLD: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(60);
/// A poll that is throttled is repeated in silence. Only after this long does `Ready` say that nothing is known.
const SILENT_THROTTLING: Duration = Duration::from_secs(600);

pub(super) type Connect<C> = Arc<dyn Fn(Credentials) -> BoxFuture<'static, Result<C>> + Send + Sync>;

/// One account, from [`Accounts`](crate::Accounts).
pub struct Account<C> {
    gate: Arc<Gate<C>>,
    pub(crate) secret: Option<String>,
}

/// What all passes that use one account share.
pub(super) struct Gate<C> {
    connect: Connect<C>,
    pub(super) credentials: Credentials,
    limits: Limits,
    working: Semaphore,
    waiting: Semaphore,
    state: Mutex<GateState<C>>,
}

struct GateState<C> {
    client: Arc<OnceCell<Arc<C>>>,
    budget: Budget,
    hold: Option<Hold>,
}

/// It lasts from a setback until a call gets through.
struct Hold {
    setback: Setback,
    since: Instant,
    until: Instant,
}

/// The leave to work on one resource.
pub(crate) struct Turn<'a, C> {
    gate: &'a Gate<C>,
    pub(crate) client: Arc<C>,
    _working: SemaphorePermit<'a>,
}

impl<C: Client> Account<C> {
    pub(super) fn new(gate: Arc<Gate<C>>, secret: Option<String>) -> Self {
        Self { gate, secret }
    }

    /// What the account's Secret holds.
    pub fn credentials(&self) -> &Credentials {
        &self.gate.credentials
    }

    /// Makes a call of your own within the account's limits, and has the Target polled. `plan` makes it too, so put a write
    /// inside [`Pass::effect`].
    pub async fn call<T, V, F>(&self, pass: &Pass<T>, call: impl FnOnce(Arc<C>) -> F) -> Result<V>
    where
        F: Future<Output = Result<V>>,
    {
        pass.poll_every(self.gate.limits.poll);
        let turn = self.turn(pass).await?;
        let result = turn.call(call(turn.client.clone())).await;
        result.map_err(|error| turn.for_pass(pass, error))
    }

    pub(crate) async fn turn<T>(&self, pass: &Pass<T>) -> Result<Turn<'_, C>> {
        let gate = &*self.gate;
        let waiting = gate.admit(pass)?;
        let Ok(Ok(working)) = timeout(PATIENCE, gate.working.acquire()).await else {
            return Err(gate.put_off(pass, PATIENCE));
        };
        drop(waiting);
        gate.pass_the_hold().map_err(|error| gate.for_pass(pass, error))?;
        let cell = gate.state.lock().client.clone();
        let connect = async {
            let connecting = (gate.connect)(gate.credentials.clone());
            // A system may well take connections and answer no call, so this does not end a hold.
            let connected = gate.attempt(async { connecting.await.map_err(as_setback) });
            connected.await.map(Arc::new)
        };
        // Those who wait here for another's attempt must not repeat it if that fails.
        let client = cell.get_or_try_init(|| async {
            gate.require_current(&cell)?;
            connect.await
        });
        Ok(Turn {
            gate,
            client: client.await.map_err(|error| gate.for_pass(pass, error))?.clone(),
            _working: working,
        })
    }
}

fn as_setback(error: Error) -> Error {
    match Setback::of(&error) {
        Some(_) => error,
        None => unavailable(error),
    }
}

impl<C> Turn<'_, C> {
    pub(crate) fn call<V>(&self, call: impl Future<Output = Result<V>>) -> impl Future<Output = Result<V>> {
        self.gate.call(call)
    }

    /// Turns a setback of the account into the way in which the pass is to end.
    pub(crate) fn for_pass<T>(&self, pass: &Pass<T>, error: Error) -> Error {
        self.gate.for_pass(pass, error)
    }
}

impl<C> Gate<C> {
    pub(super) fn new(connect: Connect<C>, credentials: Credentials, limits: Limits) -> Self {
        let concurrency = limits.concurrency.clamp(1, 1024);
        Self {
            connect,
            credentials,
            limits,
            working: Semaphore::new(concurrency),
            waiting: Semaphore::new(concurrency * WAITING_PLACES),
            state: Mutex::new(GateState {
                client: Arc::default(),
                budget: Budget::new(limits.calls_per_second, Instant::now()),
                hold: None,
            }),
        }
    }

    /// Gives a place among those who wait for a turn.
    fn admit<T>(&self, pass: &Pass<T>) -> Result<Option<SemaphorePermit<'_>>> {
        let now = Instant::now();
        let (held, has_room) = {
            let state = self.state.lock();
            let hold = state.hold.as_ref().filter(|hold| hold.until > now);
            (
                hold.map(|it| it.setback.clone()),
                state.budget.has_room(pass.is_background(), now),
            )
        };
        if let Some(setback) = held {
            return Err(self.for_pass(pass, setback.into()));
        }
        // A plan has no queue to come back from, so it waits for each call.
        if pass.is_dry_run() {
            return Ok(None);
        }
        let kept_for_changes = self.limits.concurrency.saturating_mul(WAITING_PLACES / 2);
        let has_a_place = !pass.is_background() || self.waiting.available_permits() > kept_for_changes;
        match self.waiting.try_acquire() {
            Ok(place) if has_room && has_a_place => Ok(Some(place)),
            _ => Err(self.put_off(pass, Duration::ZERO)),
        }
    }

    /// When a hold has run out, one pass tries the account, and the others stay away until that has an answer.
    fn pass_the_hold(&self) -> Result<()> {
        let now = Instant::now();
        match &mut self.state.lock().hold {
            Some(hold) if hold.until > now => return Err(hold.setback.clone().into()),
            Some(hold) if matches!(hold.setback, Setback::Unavailable(_)) => hold.until = now + self.limits.timeout,
            _ => {}
        }
        Ok(())
    }

    fn require_current(&self, cell: &Arc<OnceCell<Arc<C>>>) -> Result<()> {
        let state = self.state.lock();
        match &state.hold {
            Some(hold) if !Arc::ptr_eq(&state.client, cell) => Err(hold.setback.clone().into()),
            _ => Ok(()),
        }
    }

    async fn call<V>(&self, call: impl Future<Output = Result<V>>) -> Result<V> {
        let started = Instant::now();
        let result = self.attempt(call).await;
        if result.as_ref().err().and_then(Setback::of).is_none() {
            self.state.lock().end_hold(started);
        }
        result
    }

    async fn attempt<V>(&self, call: impl Future<Output = Result<V>>) -> Result<V> {
        let wait = self.state.lock().budget.spend(Instant::now());
        if !wait.is_zero() {
            sleep(wait).await;
        }
        let limit = self.limits.timeout;
        let result = timeout(limit, call).await;
        let result = result.unwrap_or_else(|_| Err(unavailable(format!("it has not answered within {limit:?}"))));
        if let Some(setback) = result.as_ref().err().and_then(Setback::of) {
            self.state.lock().hold(setback);
        }
        result
    }

    fn put_off<T>(&self, pass: &Pass<T>, least: Duration) -> Error {
        let delay = (self.state.lock().budget).place_in_line(pass.is_background(), least, Instant::now());
        pass.put_off(delay, "the account is at its limit of calls")
    }

    fn for_pass<T>(&self, pass: &Pass<T>, error: Error) -> Error {
        let Some(setback) = Setback::of(&error) else {
            return error;
        };
        let now = Instant::now();
        let hold = self
            .state
            .lock()
            .hold
            .as_ref()
            .map(|it| (now - it.since, it.until - now));
        let (lasted, left) = hold.unwrap_or_default();
        let is_throttled = matches!(setback, Setback::Throttled(_));
        if is_throttled && pass.is_background() && lasted < SILENT_THROTTLING {
            return self.put_off(pass, left);
        }
        let waiting = Error::waiting(setback.reason(), setback.to_string());
        match (pass.is_background(), is_throttled) {
            // It comes back with its next poll.
            (true, _) => waiting,
            (false, true) => waiting.retry_after(self.state.lock().budget.place_in_line(false, left, now)),
            // Its own call may be the cause, so it backs off, and leaves the account to the others.
            (false, false) => Error::from(setback.to_string()).reason(setback.reason()),
        }
    }
}

impl<C> GateState<C> {
    /// A call that began at `started` has got through. One that was under way when a hold began says nothing about its end.
    fn end_hold(&mut self, started: Instant) {
        self.hold.take_if(|hold| match hold.setback {
            Setback::Throttled(_) => started >= hold.until,
            Setback::Unavailable(_) => started >= hold.since,
        });
    }

    fn hold(&mut self, setback: &Setback) {
        let now = Instant::now();
        let since = self.hold.as_ref().map_or(now, |hold| hold.since);
        let length = match setback {
            Setback::Throttled(delay) => *delay,
            Setback::Unavailable(_) => {
                self.client = Arc::default();
                (now - since).clamp(FIRST_HOLD, LONGEST_HOLD)
            }
        };
        self.hold = Some(Hold {
            setback: setback.clone(),
            since,
            until: now + length,
        });
    }
}
