//! A reconciler made of named steps.

mod plan;
mod step;

use std::sync::Arc;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use tokio::time::Instant;
use tracing::Instrument;

pub use self::step::Step;
use super::reconciler::sealed::Seal;
use super::{Handler, Pass, Reconciler};
use crate::model::{Error, Outcome, Readiness, Result, Wait};
use crate::pass::children::readiness;
use crate::pass::stats::StepStats;

/// Named steps, from [`Setup::workflow`](crate::Setup::workflow). Each has its own span, log field and metrics.
///
/// ```
/// # use k8s_openapi::api::core::v1::Namespace;
/// # use kubewright_runtime::*;
/// struct Tenants {
///     workflow: Workflow<Self>,
/// }
///
/// impl Tenants {
///     fn new(setup: &mut Setup<Self>) -> Self {
///         let steps = [Step::new("quota", Self::quota), Step::new("access", Self::access).requires(["quota"])];
///         Self { workflow: setup.workflow("tenant", steps) }
///     }
/// #   async fn quota(&self, _: &Namespace, _: &Pass<Namespace>) -> Result<Outcome> { Ok(Outcome::done()) }
/// #   async fn access(&self, _: &Namespace, _: &Pass<Namespace>) -> Result<Outcome> { Ok(Outcome::done()) }
/// }
///
/// impl Reconciler for Tenants {
///     type Target = Namespace;
///
///     async fn reconcile(&self, tenant: &Namespace, pass: &Pass<Namespace>) -> Result<Outcome> {
///         self.workflow.run(self, tenant, pass).await
///     }
/// }
/// ```
pub struct Workflow<R: Reconciler> {
    pub(super) steps: Arc<Steps<R>>,
    concurrent: bool,
}

pub(super) struct Steps<R: Reconciler> {
    steps: Vec<Step<R>>,
    /// For each step, the places in `steps` of those that it requires.
    requirements: Vec<Vec<usize>>,
    /// Places in `steps`, with each step after those that it requires.
    order: Vec<usize>,
    pub(super) stats: Vec<Arc<StepStats>>,
}

impl<R: Reconciler> Workflow<R> {
    /// Also returns what is wrong with the steps, if anything is.
    pub(super) fn new(steps: Vec<Step<R>>) -> (Self, Option<String>) {
        let named: Vec<_> = steps
            .iter()
            .map(|step| (step.name.as_str(), &step.requires[..]))
            .collect();
        let (requirements, problem) = match plan::requirements(&named) {
            Ok(requirements) => (requirements, None),
            Err(problem) => (Vec::new(), Some(problem)),
        };
        let stats = steps.iter().map(|step| Arc::new(StepStats::new(&step.name))).collect();
        let steps = Steps {
            steps,
            order: plan::order(&requirements),
            requirements,
            stats,
        };
        (
            Self {
                steps: Arc::new(steps),
                concurrent: false,
            },
            problem,
        )
    }

    /// Runs steps at the same time where neither requires the other. By default they run one after another.
    #[must_use]
    pub fn concurrent(self) -> Self {
        Self {
            concurrent: true,
            ..self
        }
    }

    /// Runs the steps. Return its result from `reconcile`: it is done, and prunes, only if every step is complete or
    /// skipped, and otherwise names the first step that is not.
    pub async fn run(&self, reconciler: &R, target: &R::Target, pass: &Pass<R::Target>) -> Result<Outcome> {
        let Steps {
            requirements, order, ..
        } = &*self.steps;
        let mut pending = order.clone();
        let mut running = FuturesUnordered::new();
        let mut complete = Vec::new();
        let mut endings = Vec::new();
        loop {
            while (self.concurrent || running.is_empty())
                && let Some(place) = pending
                    .iter()
                    .position(|step| requirements[*step].iter().all(|other| complete.contains(other)))
            {
                let index = pending.remove(place);
                running.push(async move { (index, self.steps.ensure(index, reconciler, target, pass).await) });
            }
            let Some((index, ending)) = running.next().await else {
                break;
            };
            match &ending {
                Ok(outcome) if outcome.ends_pass => pending.clear(),
                Ok(outcome) if !outcome.is_unfinished() => complete.push(index),
                _ => {}
            }
            endings.push((index, ending));
        }
        endings.sort_by_key(|(index, _)| order.iter().position(|other| other == index));
        combine(endings.into_iter().map(|(_, ending)| ending))
    }
}

/// The first failure that is worth retrying, else the first failure, else the first wait; with the earliest recheck.
fn combine(endings: impl Iterator<Item = Result<Outcome>>) -> Result<Outcome> {
    let mut all = Outcome::done();
    let mut failures = Vec::new();
    for ending in endings {
        match ending {
            Ok(outcome) => all = all.and(outcome),
            Err(error) => failures.push(error),
        }
    }
    // The steps that it was meant for have been stopped.
    all.ends_pass = false;
    failures.into_iter().min_by_key(Error::is_terminal).map_or(Ok(all), Err)
}

impl<R: Reconciler> Steps<R> {
    pub(super) fn have_deletes(&self) -> bool {
        self.steps.iter().any(|step| step.delete.is_some())
    }

    async fn ensure(
        &self,
        index: usize,
        reconciler: &R,
        target: &R::Target,
        pass: &Pass<R::Target>,
    ) -> Result<Outcome> {
        let step = &self.steps[index];
        if step
            .precondition
            .as_ref()
            .is_some_and(|holds| !holds(reconciler, target))
        {
            if !step.prune_when_skipped {
                pass.context.ledger.skip_step(&step.name);
            }
            self.stats[index].skipped.inc();
            return Ok(Outcome::done());
        }
        let pass = pass.in_step(&step.name);
        let work = async {
            let outcome = step.ensure.call(reconciler, target, &pass, Seal).await?;
            if outcome.is_unfinished() {
                return Ok(outcome);
            }
            let readiness = match &step.ready {
                Some(check) => check
                    .call(reconciler, target, &pass, Seal)
                    .await?
                    .waiting_unless_ready(),
                None => match readiness::worst(&pass.context, &pass.declarer) {
                    Readiness::Ready => Outcome::done(),
                    Readiness::Progressing(why) => Outcome::waiting("ChildNotReady", why),
                    Readiness::Failed(why) => return Err(Error::terminal(why).reason("ChildFailed")),
                },
            };
            Ok(readiness.and(outcome))
        };
        self.observe(index, work).await
    }

    /// Gives `work` the step's span and metrics, and puts the step's name into what it reports.
    async fn observe(&self, index: usize, work: impl Future<Output = Result<Outcome>>) -> Result<Outcome> {
        let name = &self.steps[index].name;
        let started = Instant::now();
        let ending = work
            .instrument(tracing::error_span!("step", step = name, otel.name = name))
            .await
            .or_else(Error::into_wait);
        self.stats[index].count(&ending, started.elapsed());
        let mut outcome = ending.map_err(|error| error.reworded(|text| format!("step {name}: {text}")))?;
        if outcome.ends_pass {
            outcome.waiting.get_or_insert_with(|| Wait {
                reason: "PassEnded".to_owned(),
                message: "it ended the pass".to_owned(),
            });
        }
        for wait in [&mut outcome.waiting, &mut outcome.unready].into_iter().flatten() {
            wait.message = format!("step {name}: {}", wait.message);
        }
        Ok(outcome)
    }
}

/// A workflow's cleanup: each step's `delete`, last step first, up to the first that is not done.
pub(super) struct Teardown<R: Reconciler>(pub(super) Arc<Steps<R>>);

impl<'a, R: Reconciler> Handler<'a, R> for Teardown<R> {
    fn call(
        &self,
        reconciler: &'a R,
        target: &'a R::Target,
        pass: &'a Pass<R::Target>,
        _: Seal,
    ) -> BoxFuture<'a, Result<Outcome>> {
        let steps = self.0.clone();
        Box::pin(async move {
            for &index in steps.order.iter().rev() {
                let Some(delete) = &steps.steps[index].delete else {
                    continue;
                };
                let pass = pass.in_step(&steps.steps[index].name);
                let outcome = steps
                    .observe(index, delete.call(reconciler, target, &pass, Seal))
                    .await?;
                if !outcome.is_done() {
                    return Ok(outcome);
                }
            }
            Ok(Outcome::done())
        })
    }
}
