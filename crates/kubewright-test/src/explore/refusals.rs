//! The step in which admission refuses a workload's new pods.

use serde_json::{Value, json};

use super::id::Id;
use super::rules::{self, problem};
use super::runner::Runner;
use crate::Result;

/// No cluster has this PriorityClass. The API server looks at that for a pod, and not for a template.
const MISSING_CLASS: &str = "missing-in-this-history";
const MANAGER: &str = "injector";

impl Runner<'_> {
    /// Returns false if there are no pods to refuse.
    pub(super) async fn refuse_pods(&mut self, workload: &Id) -> Result<bool> {
        if !self.fixture.has_real_rollouts {
            return Ok(false);
        }
        self.settle().await?;
        self.record.stopped_pods.clear();
        let class = |it: &Value| it["spec"]["template"]["spec"]["priorityClassName"].clone();
        let set_class = |it: &mut Value, name: &Value| {
            json_patch::merge(
                it.pointer_mut("/spec/template/spec")?,
                &json!({"priorityClassName": name}),
            );
            Some(())
        };
        let former = self.view.objects.get(workload).map_or(Value::Null, |it| class(it));
        if !self
            .update(workload, MANAGER, |it| set_class(it, &MISSING_CLASS.into()))
            .await?
        {
            return Ok(false);
        }
        let is_observed = |runner: &Self| {
            let found = runner.view.objects.get(workload);
            found.is_none_or(|it| it["status"]["observedGeneration"] == it["metadata"]["generation"])
        };
        self.wait_for("Kubernetes has seen the new template", is_observed)
            .await?;
        self.has_a_stuck_rollout = true;
        self.wait_until_quiet().await?;
        self.has_a_stuck_rollout = false;
        let what = format!("was stopped while no pod of {workload} could be created");
        let stopped = self.record.stopped_pods.iter().map(|pod| problem(pod, &what));
        self.check(rules::REPLACEABLE, stopped.collect())?;
        let undo = |it: &mut Value| (class(it) == MISSING_CLASS).then(|| set_class(it, &former))?;
        self.update(workload, MANAGER, undo).await?;
        Ok(true)
    }
}
