//! A controller that has another name than in the last build. A build declares that only where a test says so.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kubewright::kit::SecretName;
use kubewright::{Fields, Notes, Outcome, Owned, Pass, Reconciler, Setup, Singleton, Site, WatchOptions, Watched};
use kubewright_test::{Result, eventually};
use serde_json::json;

use super::{managers, with_maps};
use crate::bench::*;

fn is_of(child: &ConfigMap, controller: &str) -> bool {
    child.annotations()["test.example.com/owner"].contains(&format!("/{controller}\""))
}

#[tokio::test]
async fn it_takes_back_its_children_and_finalizer_in_both_directions() -> Result<()> {
    let bench = Bench::new().await?;
    let elsewhere = bench.cluster.sandbox().await?;
    let start = |name| bench.launch(with_maps(bench.operator(), name, "a")).start();
    let spec = |children: &[&str], n: u32| json!({"mode": elsewhere.name(), "children": children, "n": n});
    let mut running = start("old").await?;
    bench.reach("w", spec(&["a1", "a2", "a3"], 0), "True").await?;
    let uid = elsewhere.wait_for::<ConfigMap>("a1", |_| true).await?.uid();

    for (n, name, former, children, pruned) in [
        (1, "new", "old", &["a1", "a2"][..], "a3"),
        (2, "old", "new", &["a1"], "a2"),
    ] {
        running.stop().await?;
        bench.set("w", spec(children, n)).await?;
        running = start(name).await?;
        let widget = bench.wait_ready::<Widget>("w").await?;
        assert_eq!(
            widget.finalizers(),
            [format!("{DOMAIN}/{}-{name}-children", bench.name())]
        );
        let child = elsewhere.wait_for::<ConfigMap>("a1", |it| is_of(it, name)).await?;
        assert!(
            child.uid() == uid && !managers(&child).contains(&format!("/{former} ")),
            "{child:?}"
        );
        assert_eq!(json!(child.data), json!({format!("key-{n}"): ""}));
        assert!(elsewhere.get::<ConfigMap>(pruned).await?.is_none());
    }

    running.stop().await?;
    bench.delete::<Widget>("w").await?;
    let _running = start("third").await?;
    bench.wait_gone::<Widget>("w").await?;
    assert!(elsewhere.get::<ConfigMap>("a1").await?.is_none());
    Ok(())
}

#[tokio::test]
async fn a_sibling_takes_nothing_of_a_renamed_controller_or_of_a_live_one() -> Result<()> {
    let bench = Bench::new().await?;
    let elsewhere = bench.cluster.sandbox().await?;
    let start = |second, prefix| {
        let operator = with_maps(with_maps(bench.operator(), "first", "a"), second, prefix);
        bench.launch(operator).start()
    };
    let spec = json!({"mode": elsewhere.name(), "children": ["a1", "b1"]});
    let mut running = start("old", "b").await?;
    bench.reach("w", spec, "True").await?;
    let uid = elsewhere.wait_for::<ConfigMap>("b1", |_| true).await?.uid();
    running.stop().await?;

    // This one does not ask for `b1`, so nothing shows whose that is.
    running = start("idle", "c").await?;
    bench.wait_until_idle(&running).await?;
    running.stop().await?;
    // This one asks for `a1` too, and fails there.
    running = start("greedy", "a1").await?;
    bench.wait_event("w", "already exists and belongs to").await?;
    running.stop().await?;

    running = start("new", "b").await?;
    assert_eq!(
        elsewhere
            .wait_for::<ConfigMap>("b1", |it| is_of(it, "new"))
            .await?
            .uid(),
        uid
    );
    assert!(
        elsewhere
            .get::<ConfigMap>("a1")
            .await?
            .is_some_and(|it| is_of(&it, "first"))
    );
    running.stop().await?;

    bench.delete::<Widget>("w").await?;
    let _running = start("last", "b").await?;
    bench.wait_gone::<Widget>("w").await?;
    for name in ["a1", "b1"] {
        assert!(elsewhere.get::<ConfigMap>(name).await?.is_none(), "{name}");
    }
    Ok(())
}

/// Sets a key in each ConfigMap of `spec.children`.
struct Setter(Watched<ConfigMap>, Fields<ConfigMap>);

impl Reconciler for Setter {
    type Target = Widget;

    async fn reconcile(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        for name in &widget.spec.children {
            if let Some(map) = self.0.get(pass, name)? {
                self.1
                    .apply(pass, &map, json!({"data": {"ours": widget.spec.n.to_string()}}))
                    .await?;
            }
        }
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn it_changes_and_releases_the_fields_that_it_had_set() -> Result<()> {
    let bench = Bench::new().await?;
    let start = |name| {
        let operator = bench.operator().controller(name, |setup: &mut Setup<Setter>| {
            setup.status::<WidgetStatus>();
            Setter(setup.watches(), setup.fields(WatchOptions::default()))
        });
        bench.launch(operator).start()
    };
    let is_untouched = |map: &ConfigMap| json!(map.data) == json!({"n": "0"}) && map.annotations().is_empty();
    for name in ["kept", "released"] {
        bench.apply(&config_map(name, 0)).await?;
    }
    let mut running = start("old").await?;
    bench
        .reach("w", json!({"children": ["kept", "released"], "n": 1}), "True")
        .await?;
    running.stop().await?;

    bench.set("w", json!({"children": ["kept"], "n": 2})).await?;
    running = start("new").await?;
    bench.wait_ready::<Widget>("w").await?;
    bench.wait_for("released", is_untouched).await?;
    let kept = bench
        .wait_for::<ConfigMap>("kept", |it| json!(it.data)["ours"] == "2")
        .await?;
    assert!(
        kept.annotations().len() == 1 && !managers(&kept).contains("/old/"),
        "{kept:?}"
    );
    running.stop().await?;

    bench.delete::<Widget>("w").await?;
    let _running = start("old").await?;
    bench.wait_gone::<Widget>("w").await?;
    assert!(bench.get("kept").await?.as_ref().is_some_and(is_untouched));
    Ok(())
}

#[tokio::test]
async fn a_declared_name_finds_the_fields_that_have_lost_their_managers() -> Result<()> {
    let bench = Bench::new().await?;
    let start = |name| {
        let operator = bench.operator().controller(name, |setup: &mut Setup<Setter>| {
            setup.status::<WidgetStatus>();
            if name == "new" {
                setup.renamed_from("old");
            }
            Setter(setup.watches(), setup.fields(WatchOptions::default()))
        });
        bench.launch(operator).start()
    };
    bench.apply(&config_map("c", 0)).await?;
    let mut running = start("old").await?;
    bench.reach("w", json!({"children": ["c"], "n": 1}), "True").await?;
    running.stop().await?;
    bench
        .patch::<ConfigMap>("c", json!({"metadata": {"managedFields": [{}]}}))
        .await?;

    bench.delete::<Widget>("w").await?;
    let _running = start("new").await?;
    bench.wait_gone::<Widget>("w").await?;
    assert_eq!(json!(bench.get::<ConfigMap>("c").await?)["data"], json!({"n": "0"}));
    Ok(())
}

/// Notes the name that it first ran under, and shows the note in a ConfigMap.
struct Founder {
    name: &'static str,
    namespace: String,
    notes: Notes,
    maps: Owned<ConfigMap>,
}

impl Reconciler for Founder {
    type Target = Singleton;

    async fn reconcile(&self, _: &Singleton, pass: &Pass<Singleton>) -> kubewright::Result<Outcome> {
        if self.notes.get(pass, "founder").is_none() {
            self.notes.set(pass, "founder", Some(self.name)).await?;
        }
        let data = json!({"founder": self.notes.get(pass, "founder"), "by": self.name});
        let map = json!({"metadata": {"name": "c", "namespace": self.namespace}, "data": data});
        self.maps.apply(pass, from(map)).await?;
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn a_singleton_keeps_its_notes() -> Result<()> {
    let bench = Bench::new().await?;
    for name in ["old", "new", "old"] {
        let operator = bench.operator().controller(name, |setup: &mut Setup<Founder>| Founder {
            name,
            namespace: bench.name().to_owned(),
            notes: setup.notes(),
            maps: setup.owns(),
        });
        let mut running = bench.launch(operator).start().await?;
        let map = bench
            .wait_for::<ConfigMap>("c", |it| json!(it.data)["by"] == name)
            .await?;
        assert_eq!(json!(map.data)["founder"], "old");
        running.stop().await?;
    }
    Ok(())
}

struct Remote(Site, Owned<ConfigMap>);

impl Reconciler for Remote {
    type Target = Widget;

    async fn reconcile(&self, widget: &Widget, pass: &Pass<Widget>) -> kubewright::Result<Outcome> {
        self.0.connect(pass, &SecretName::new("k")).await?;
        self.1.apply(pass, config_map(&widget.name_any(), 0)).await?;
        Ok(Outcome::done())
    }
}

#[tokio::test]
async fn it_empties_its_sites_and_a_build_without_them_says_what_stays() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = |name| {
        bench.operator().controller(name, |setup: &mut Setup<Remote>| {
            setup.status::<WidgetStatus>();
            let site = setup.remote_cluster("member");
            let maps = setup.at(&site, Setup::owns);
            Remote(site, maps)
        })
    };
    let kubeconfig = bench.cluster.remote_kubeconfig(&operator("old"), "member").await?;
    let secret = json!({"metadata": {"name": "k"}, "stringData": {"value": kubeconfig}});
    bench.apply::<Secret>(&from(secret)).await?;
    let mut running = bench.launch(operator("old")).start().await?;
    for name in ["v", "w"] {
        bench.reach(name, json!({}), "True").await?;
    }
    running.stop().await?;

    bench.delete::<Widget>("v").await?;
    running = bench.launch(operator("new")).start().await?;
    bench.wait_gone::<Widget>("v").await?;
    assert!(!bench.has_map("v").await?);
    eventually(async || {
        let widget = bench.wait_ready::<Widget>("w").await?;
        let places = Vec::from_iter(widget.annotations().keys().filter(|it| it.contains("places")));
        Ok(anyhow::ensure!(
            places == ["test.example.com/note.places.new"],
            "{places:?}"
        ))
    })
    .await?;
    running.stop().await?;

    let _running = bench.start(usual, declare_children).await?;
    bench.wait_event("w", "may be left at the site `member`").await?;
    bench.wait_for::<Widget>("w", |it| it.finalizers().is_empty()).await?;
    Ok(())
}
