//! Workflows.

use k8s_openapi::api::core::v1::ConfigMap;
use kubewright::{ActionOptions, Actions, Fields, Outcome, Pass, Setup, Step as Part, WatchOptions, Watched, Workflow};
use kubewright_test::Result;
use serde_json::json;

use crate::bench::*;
use crate::signs::wait_for_metric;

struct Steps {
    handles: Usual,
    meeting: tokio::sync::Barrier,
    workflow: Workflow<Self>,
}

impl Steps {
    fn new(setup: &mut Setup<Self>, concurrent: bool) -> Self {
        let runs = |name| move |_: &Self, widget: &Widget| widget.spec.mode != format!("skip {name}");
        let workflow = setup.workflow(
            "steps",
            [
                Part::new("first", Self::first).when(runs("first")),
                Part::new("dependent", Self::dependent)
                    .requires(["first"])
                    .when(runs("dependent"))
                    .prune_when_skipped(),
                Part::new("independent", Self::independent),
            ],
        );
        let meeting = tokio::sync::Barrier::new(if concurrent { 2 } else { 1 });
        Self {
            handles: usual(setup),
            meeting,
            workflow: if concurrent { workflow.concurrent() } else { workflow },
        }
    }

    async fn make(&self, name: &str, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        Ok(self
            .handles
            .maps
            .apply(pass, config_map(name, widget.spec.n))
            .await
            .map(|_| Outcome::done())?)
    }

    async fn first(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        self.meeting.wait().await;
        match widget.spec.mode.as_str() {
            "fail" => Err("broken".into()),
            "wait" => Ok(Outcome::waiting("Later", "not yet")),
            "end" => Ok(Outcome::done().end_pass()),
            _ => self.make("first", widget, pass).await,
        }
    }

    async fn dependent(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        self.make("dependent", widget, pass).await
    }

    async fn independent(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        self.meeting.wait().await;
        self.make("independent", widget, pass).await
    }
}

impl kubewright::Reconciler for Steps {
    type Target = Widget;

    async fn reconcile(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        self.workflow.run(self, widget, pass).await
    }
}

#[tokio::test]
async fn a_step_that_does_not_complete_holds_back_only_what_it_should_and_loses_no_child() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench
        .launch(bench.operator().controller("steps", |setup| Steps::new(setup, false)))
        .start()
        .await?;
    // Each child holds the number of the last round that wrote it.
    let rounds = [
        ("", "True", "", "000"),
        ("fail", "False", "step first: broken", "001"),
        ("wait", "Later", "step first: not yet", "002"),
        ("end", "PassEnded", "step first: it ended the pass", "002"),
        ("skip first", "True", "", "044"),
        ("skip dependent", "True", "", "5-5"),
    ];
    for (n, (mode, ready, text, expected)) in rounds.into_iter().enumerate() {
        assert_eq!(
            message(&bench.reach("a", json!({"mode": mode, "n": n}), ready).await?, "Ready"),
            text
        );
        let mut found = String::new();
        for name in ["first", "dependent", "independent"] {
            let child = bench.get::<ConfigMap>(name).await?;
            found += &child.map_or("-".to_owned(), |child| child.data.unwrap()["n"].clone());
        }
        assert_eq!(found, expected, "{mode}");
    }
    Ok(())
}

/// The two steps wait for each other.
#[tokio::test]
async fn independent_steps_can_run_at_once() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench
        .launch(bench.operator().controller("steps", |setup| Steps::new(setup, true)))
        .start()
        .await?;
    bench.reach("a", json!({}), "True").await.map(drop)
}

#[test]
fn a_cycle_fails_the_setup() {
    let operator = kubewright::Operator::new("cyclic", DOMAIN).controller("steps", |setup| {
        let _ = setup.workflow(
            "loop",
            [
                Part::new("a", Steps::first).requires(["b"]),
                Part::new("b", Steps::first).requires(["a"]),
            ],
        );
        Steps::new(setup, false)
    });
    assert!(
        kubewright::internal::describe(&operator)
            .unwrap_err()
            .to_string()
            .contains("cycle: a -> b -> a")
    );
}

/// Declares a child, a field and an action in a step, and the same outside it.
struct Twice {
    handles: Usual,
    fields: Fields<ConfigMap>,
    others: Watched<ConfigMap>,
    actions: Actions,
    workflow: Workflow<Self>,
}

impl Twice {
    fn new(setup: &mut Setup<Self>) -> Self {
        let step = Part::new("inside", Self::inside).when(|_, widget| widget.spec.mode.is_empty());
        Self {
            handles: usual(setup),
            fields: setup.fields(WatchOptions::default()),
            others: setup.watches(),
            actions: setup.actions(ActionOptions::default()),
            workflow: setup.workflow("steps", [step]),
        }
    }

    async fn inside(&self, _: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        self.declare("inside", pass).await
    }

    async fn declare(&self, name: &str, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        self.handles.maps.apply(pass, config_map(name, 0)).await?;
        let theirs = self
            .others
            .get(pass, &format!("theirs-{name}"))?
            .ok_or("it is not cached yet")?;
        self.fields.apply(pass, &theirs, json!({"data": {"ours": "1"}})).await?;
        self.actions.daemon(pass, name, std::future::pending);
        Ok(Outcome::done())
    }
}

impl kubewright::Reconciler for Twice {
    type Target = Widget;

    async fn reconcile(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        if widget.spec.mode.is_empty() {
            let _ = self.declare("outside", pass).await?;
        }
        self.workflow.run(self, widget, pass).await
    }
}

#[tokio::test]
async fn a_skipped_step_spares_only_what_it_declared() -> Result<()> {
    let bench = Bench::new().await?;
    for name in ["theirs-inside", "theirs-outside"] {
        bench.apply(&config_map(name, 7)).await?;
    }
    let operator = bench
        .launch(bench.operator().controller("steps", Twice::new))
        .start()
        .await?;
    bench.reach("a", json!({}), "True").await?;
    wait_for_metric(&operator, "kubewright_actions_running", &[], |count| count == 2.0).await?;
    bench.reach("a", json!({"mode": "nothing"}), "True").await?;
    for (name, stays) in [("inside", true), ("outside", false)] {
        let theirs = json!(bench.get::<ConfigMap>(&format!("theirs-{name}")).await?);
        assert_eq!(
            [bench.has_map(name).await?, theirs["data"]["ours"] == "1"],
            [stays; 2],
            "{name}"
        );
    }
    wait_for_metric(&operator, "kubewright_actions_running", &[], |count| count == 1.0).await
}
