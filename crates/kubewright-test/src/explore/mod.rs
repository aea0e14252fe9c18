//! Random histories of what people, controllers and faults do around an operator.
//!
//! `search` runs many histories, and shrinks one that fails. `history` is the course of one: `choose` draws each
//! `step`, `perform` carries it out, `settle` waits for the operator, and `rules` judges what there is then. `data`
//! follows what must not be lost on the way.

mod addresses;
mod choose;
mod config;
mod data;
mod drift;
mod field;
mod history;
mod id;
mod leaks;
mod ownership;
mod perform;
mod record;
mod refusals;
mod releases;
mod replicas;
mod report;
mod restore;
mod rules;
mod runner;
mod scope;
mod search;
mod settle;
mod snapshot;
mod spec_edits;
mod step;
mod targets;
mod velero;
mod view;

use std::ops::Range;

use kubewright::{Kind, Operator};
use kubewright_internal::json::merge_patch;
use serde_json::{Value, json};

use self::config::Config;
pub use self::snapshot::Snapshot;
use crate::options::{Options, in_namespace, option_methods};
use crate::{Cluster, Result};

/// Runs an operator through random histories, and checks after each that history did not matter.
///
/// A history edits, replaces, copies, deletes, orphans, backs up and restores the samples. It changes, strips, copies, replaces and deletes
/// their children, restarts their pods or has them refused, moves the clock, restarts the operator, changes its leader, and injects the faults of the [`Sweep`](crate::Sweep). Then
/// these rules must hold:
///
/// - The operator goes quiet, and a restart writes nothing.
/// - Data survives: no claim, generated Secret or outside resource is lost or made anew, and no Job runs twice.
/// - No Secret's value is written to a status, an Event or any other object that is no Secret.
/// - All that it declares equals a fresh install of the last spec, and what others added is still there.
/// - The operator stops no pod that could not be created again.
/// - After a spec that cannot become ready, the sample's does.
/// - `Ready` was never True over a child that was wrong or had not rolled out.
/// - Nothing foreign or retained was deleted, and deleting the samples leaves nothing else.
///
/// A history that breaks a rule is shrunk to its fewest steps, and printed as a test.
///
/// ```no_run
/// # fn operator() -> kubewright::Operator { unimplemented!() }
/// # use kubewright_test::{Cluster, Explore};
/// # async fn test(sample: &str) -> kubewright_test::Result<()> {
/// let cluster = Cluster::start().await?;
/// Explore::new(&cluster, operator).sample(sample).ignore("status.id").run().await
/// # }
/// ```
#[must_use]
pub struct Explore {
    config: Config,
}

impl Explore {
    /// `operator` is called at each start. The cluster must be this test's own, with nothing else running the operator.
    ///
    /// If the cluster [simulates pods](Cluster::simulate_pods), workloads roll out through Kubernetes' controllers.
    /// Otherwise those are turned off and the status is written for them, which is several times quicker.
    pub fn new(cluster: &Cluster, operator: impl Fn() -> Operator + 'static) -> Self {
        let config = Config::new(Options::new(cluster, operator));
        Self { config }
    }

    /// Adds the documents of a YAML or JSON text: Targets, and whatever they need to become ready.
    pub fn sample(mut self, text: &str) -> Self {
        self.config.samples.push(text.to_owned());
        self
    }

    /// Gives the release before this one. Each history then begins with that, is upgraded, and may be rolled back and upgraded
    /// again between its other steps. It must end as a fresh install of whichever release runs last.
    ///
    /// The CRDs and the webhooks are the current release's throughout. What the earlier one cannot know of is excused after a
    /// rollback: a newer kind of child, a newer field of the status, and a Target that waits for a newer cleanup.
    pub fn earlier_release(mut self, operator: impl Fn() -> Operator + 'static) -> Self {
        self.config.options.earlier = Some(Box::new(operator));
        self
    }

    option_methods!(config.options);

    /// Marks what may be lost and made again, such as a claim for scratch space or a Job that is safe to repeat. Write a part of
    /// its name, as a failure shows it: `Job db-warm-up`. [`ignore`](Self::ignore) does not excuse a loss.
    pub fn disposable(mut self, name: impl Into<String>) -> Self {
        self.config.disposable.push(name.into());
        self
    }

    /// Makes the edits of this kind, in place of the CRD's schema, which changes no host, port or URL. `edit` also gets a
    /// random number to choose by.
    pub fn edits<K: Kind>(mut self, edit: impl Fn(&mut K, u64) + 'static) -> Self {
        let patch = move |object: &Value, random| {
            let mut object: K = serde_json::from_value(object.clone())?;
            let before = json!(object);
            edit(&mut object, random);
            Ok(merge_patch(&before, &json!(object)))
        };
        self.config.editors.insert(K::kind(&()).into_owned(), Box::new(patch));
        self
    }

    /// Adds a rule that must hold at every moment. It is checked after each change to an object. Changes to one kind are
    /// seen in their order, but those to two kinds may not be.
    pub fn invariant(mut self, name: &str, holds: impl Fn(&Snapshot<'_>) -> Result<()> + 'static) -> Self {
        self.config.invariants.push((name.to_owned(), Box::new(holds)));
        self
    }

    /// Adds a step of your own, such as an edit in an outside system. It gets the name of the history's namespace, and is taken only
    /// while all the samples are ready. Whatever it changes or removes of the [`outside`](Self::outside) state is not counted as lost.
    pub fn step(mut self, name: &str, step: impl AsyncFn(&str) -> Result<()> + 'static) -> Self {
        self.config.own_steps.insert(name.to_owned(), in_namespace(step));
        self
    }

    /// One history is run for each seed. The default is `0..16`, and `cargo xtask explore` overrides it.
    pub fn seeds(mut self, seeds: Range<u64>) -> Self {
        self.config.seeds = seeds;
        self
    }

    /// How many steps a history has. The default is 10.
    pub fn steps(mut self, steps: usize) -> Self {
        self.config.steps = steps;
        self
    }

    /// Runs the histories, and fails at the first that breaks a rule. The operator's log is not shown.
    pub async fn run(self) -> Result<()> {
        search::run(&self.config).await
    }

    /// Runs the one history that a failure printed, with the operator's log. It also fails if a step no longer does anything.
    pub async fn replay(self, steps: &str) -> Result<()> {
        search::replay(&self.config, &step::parse(steps)?).await
    }
}
