//! The course of one history: the install, the steps, the checks at its end, and cleaning up.

use anyhow::ensure;
use fastrand::Rng;
use kubewright_internal::json::drop_nulls;
use kubewright_runtime::internal::CacheContents;
use serde_json::{Value, json};

use super::choose;
use super::data::{self, Data, Generated};
use super::id::Id;
use super::record::Record;
use super::rules::{self, ClusterState, Problem, Violation, problem};
use super::runner::{Fixture, Inputs, Runner};
use super::scope::name_of;
use super::step::Step;
use super::view::View;
use crate::Result;
use crate::installed::Build;

/// How many steps may be drawn for each one that has an effect.
const DRAWS: usize = 30;
/// Kubernetes puts these into every namespace.
const IN_EVERY_NAMESPACE: [(&str, &str); 2] = [("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")];

#[derive(Clone, Copy)]
pub(super) enum Script<'a> {
    Seed(u64),
    /// While shrinking, a step may have lost what it needs.
    Trial(&'a [Step]),
    Replay(&'a [Step]),
}

pub(super) struct Failure {
    /// Those that had an effect, or that were under way.
    pub(super) steps: Vec<Step>,
    pub(super) violation: Violation,
}

/// Leaves the scope as empty as it found it.
pub(super) async fn run(fixture: &Fixture<'_>, view: &mut View, script: Script<'_>) -> Result<Option<Failure>> {
    let mut steps = Vec::new();
    let mut runner = Runner::new(fixture, view);
    let result = runner.run(script, &mut steps).await;
    let cleaned = runner.clean_up().await;
    match result.map_err(|error| error.downcast()) {
        Ok(()) => cleaned.map(|()| None),
        Err(Ok(violation)) => Ok(Some(Failure { steps, violation })),
        Err(Err(error)) => Err(error),
    }
}

/// What an install of the samples shows.
pub(super) enum Survey {
    /// The operator has come to watch these kinds, at a site or from its own CRDs, and they are not observed yet.
    MoreKinds(Vec<CacheContents>),
    Complete {
        /// Whether all that was made is in the sandbox.
        is_in_sandbox: bool,
        generated: Generated,
    },
}

/// Installs the samples alone with each release. They must become ready.
pub(super) async fn survey(fixture: &Fixture<'_>, view: &mut View) -> Result<Survey> {
    let (mut all_in_sandbox, mut all_generated) = (true, Generated::new());
    for build in fixture.installed.builds() {
        match survey_build(fixture, view, *build).await? {
            Survey::Complete {
                is_in_sandbox,
                generated,
            } => {
                all_in_sandbox &= is_in_sandbox;
                all_generated.extend(generated);
            }
            more => return Ok(more),
        }
    }
    Ok(Survey::Complete {
        is_in_sandbox: all_in_sandbox,
        generated: all_generated,
    })
}

async fn survey_build(fixture: &Fixture<'_>, view: &mut View, build: Build) -> Result<Survey> {
    let mut runner = Runner::new(fixture, view);
    runner.replicas.build = build;
    let installed = runner.install(&fixture.samples).await;
    let values = runner.values();
    let caches = runner.replicas.leader().and_then(|leader| leader.probe.caches());
    let mut unobserved = caches.unwrap_or_default();
    unobserved.retain(|cache| name_of(&fixture.kinds, &cache.kind).is_empty());
    runner.clean_up().await?;
    let state = installed?;
    if !unobserved.is_empty() {
        return Ok(Survey::MoreKinds(unobserved));
    }
    runner.check("the samples become ready", state.unready())?;
    ensure!(
        !fixture.targets.is_empty() || !state.record.children.is_empty(),
        "there is no Target and no child, so there is nothing to explore; give `sample` a Target"
    );
    let Record {
        children,
        ever_declared,
        ..
    } = &state.record;
    let mut written = children
        .iter()
        .chain(ever_declared.keys())
        .chain(fixture.samples.keys());
    let is_in_sandbox = written.all(|id| runner.view.scope.is_in_its_namespaces(id));
    let mut generated = Generated::new();
    if values.as_object().is_some_and(|values| !values.is_empty()) {
        let installed = runner.install(&fixture.samples).await;
        generated = data::generated(&values, &runner.values());
        runner.clean_up().await?;
        installed?;
    }
    Ok(Survey::Complete {
        is_in_sandbox,
        generated,
    })
}

impl<'a> Runner<'a> {
    async fn run(&mut self, script: Script<'_>, done: &mut Vec<Step>) -> Result<()> {
        self.look_outside().await?;
        let outside = self.outside.clone();
        let rest = self.install(&self.fixture.samples).await?;
        match script {
            Script::Seed(seed) => self.take_random_steps(Rng::with_seed(seed), rest, done).await?,
            Script::Trial(steps) => {
                for step in steps {
                    self.take(step.clone(), done).await?;
                }
            }
            Script::Replay(steps) => self.replay(steps, done).await?,
        }
        // So a history that is shrunk to no step is a plain upgrade.
        if self.replicas.build == Build::Earlier && !self.has_upgraded {
            self.switch_to(Build::Current).await?;
        }
        let mut ends = vec![(rules::FRESH, self.converge().await?)];
        self.check_restart().await?;
        if !self.state().unready().is_empty() && self.revert_all().await? {
            ends.push((rules::RECOVERS, self.converge().await?));
        }
        self.check_deletion(&outside).await?;
        for (rule, (inputs, end)) in ends {
            self.clean_up().await?;
            let fresh = self.install(&inputs).await?;
            self.check(rule, differences(&end, &fresh))?;
        }
        Ok(())
    }

    async fn install(&mut self, inputs: &Inputs) -> Result<ClusterState<'a>> {
        self.inputs = inputs.clone();
        self.checks_invariants = true;
        for id in &self.fixture.order {
            self.create_input(id).await?;
        }
        self.settle_between_steps().await?;
        let count = |id: &Id| (id.clone(), self.data.jobs.count_of(id.name()));
        self.jobs_of_an_install = self.fixture.targets.iter().map(count).collect();
        Ok(self.state())
    }

    async fn take_random_steps(
        &mut self,
        mut random: Rng,
        mut rest: ClusterState<'a>,
        done: &mut Vec<Step>,
    ) -> Result<()> {
        for _ in 0..self.fixture.config.steps {
            // Each step has its own numbers, so that one more draw for it does not change the later ones.
            let mut random = random.fork();
            for _ in 0..DRAWS {
                let Some(step) = choose::step(self, &rest, &mut random)? else {
                    continue;
                };
                let rests = !step.rush;
                if self.take(step, done).await? {
                    if rests {
                        rest = self.state();
                    }
                    break;
                }
            }
        }
        Ok(())
    }

    /// A step that does nothing would leave a test green for no reason. After a rush, that may be only a matter of timing.
    async fn replay(&mut self, steps: &[Step], done: &mut Vec<Step>) -> Result<()> {
        let mut is_at_rest = true;
        for step in steps {
            ensure!(
                self.take(step.clone(), done).await? || !is_at_rest,
                "this step does not fit the objects as they are, or is refused; correct it or leave it out: {}",
                json!(step)
            );
            is_at_rest = !step.rush;
        }
        Ok(())
    }

    /// Returns whether the step had an effect.
    async fn take(&mut self, step: Step, done: &mut Vec<Step>) -> Result<bool> {
        done.push(step.clone());
        if !self.perform(&step.action).await? {
            done.pop();
            return Ok(false);
        }
        if !step.rush {
            self.settle_between_steps().await?;
        }
        Ok(true)
    }

    /// Brings back the Targets that are absent, does what the operator waits for a person to do, and ends the faults.
    async fn converge(&mut self) -> Result<(Inputs, ClusterState<'a>)> {
        // One that is still held may take its users with it.
        for id in self.absent.clone() {
            self.wait_for_deletion(&id).await?;
        }
        for id in self.absent.clone() {
            self.create_again(&id).await?;
        }
        self.settle_between_steps().await?;
        self.recover_by_hand().await?;
        self.replicas.proxy.traffic.lock().armed = None;
        Ok((self.inputs.clone(), self.state()))
    }

    async fn revert_all(&mut self) -> Result<bool> {
        let mut any = false;
        for id in &self.fixture.targets {
            any |= self.revert(id).await?;
        }
        Ok(any)
    }

    async fn check_restart(&mut self) -> Result<()> {
        self.stop_operator().await?;
        self.replicas.lease = None;
        self.recent_writes.clear();
        let before = self.view.objects.clone();
        self.settle_between_steps().await?;
        let changes = rules::changes(&before, &self.view.objects);
        // A write that changed only what is ignored is excused. One that changed nothing is not.
        let is_excused = |written: &&String| {
            let mut made = changes.iter().filter(|change| change.starts_with(*written)).peekable();
            made.peek().is_some() && made.all(|change| self.fixture.config.options.ignores(change))
        };
        let writes = self.recent_writes.iter().filter(|written| !is_excused(written));
        let writes = writes.map(|path| problem(path, "was written"));
        self.check(rules::RESTART, writes.collect())
    }

    async fn check_deletion(&mut self, outside_before: &Value) -> Result<()> {
        if self.fixture.targets.is_empty() {
            return Ok(());
        }
        let before = self.state();
        self.delete_targets().await?;
        for id in &self.fixture.targets {
            self.wait_for_deletion(id).await?;
        }
        let leftovers = |runner: &Self| {
            let mut left = runner.state().leftovers(&before);
            let outside = &runner.outside;
            if outside != outside_before {
                left.push(problem("outside", format!("is {outside}, and was {outside_before}")));
            }
            left
        };
        self.require(rules::NOTHING_LEFT, leftovers).await
    }

    async fn delete_targets(&mut self) -> Result<()> {
        for id in &self.fixture.targets {
            self.delete_target(id, "Background").await?;
        }
        self.settle().await
    }

    /// What the operator's Secrets and the outside system hold, by their names.
    fn values(&self) -> Value {
        let mut values = json!({"outside": self.outside});
        for id in self.record.children.iter().filter(|id| id.kind_name() == "Secret") {
            values[id.to_string()] = json!(self.view.objects.get(id).map(|secret| json!({"data": secret["data"]})));
        }
        drop_nulls(&mut values);
        values
    }

    /// Removes all that the history has made, and forgets it.
    async fn clean_up(&mut self) -> Result<()> {
        self.checks_invariants = false;
        self.has_a_stuck_rollout = false;
        self.data = Data::default();
        // A cleanup that is cut short would leave something outside for the next history to meet.
        let mut targets = self.fixture.targets.iter().filter_map(|id| self.view.objects.get(id));
        if targets.any(|target| !target["metadata"]["finalizers"].is_null()) {
            // If that breaks a rule, the history has broken it already.
            let _ = self.delete_targets().await;
            for id in &self.fixture.targets {
                let _ = self.run_newer_cleanups(id).await;
            }
        }
        self.stop_operator().await?;
        let is_ours = |runner: &Self, id: &Id| {
            let is_in_a_sandbox =
                runner.view.scope.is_in_its_namespaces(id) && !IN_EVERY_NAMESPACE.contains(&(id.kind(), id.name()));
            is_in_a_sandbox || runner.record.was_made_by_operator(id) || runner.created.contains(id)
        };
        self.destroy(is_ours).await?;
        self.view.deleted.clear();
        self.replicas.watch_neighbour = false;
        self.record = Record::default();
        self.data = Data::default();
        Ok(())
    }
}

/// A spec that cannot become ready leaves the children of an earlier one, so those are not compared.
fn differences(end: &ClusterState<'_>, fresh: &ClusterState<'_>) -> Vec<Problem> {
    match (end.unready(), fresh.unready()) {
        (here, there) if here.is_empty() && there.is_empty() => end.differences_from(fresh),
        (here, there) if there.is_empty() => here,
        (here, there) if here.is_empty() => {
            let reworded =
                |it: Problem| problem(it.path, format!("is Ready, but after a fresh install it {}", it.what));
            there.into_iter().map(reworded).collect()
        }
        _ => Vec::new(),
    }
}
