//! A Secret's value is planted, and every output is searched for it.

use std::sync::Arc;

use anyhow::ensure;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kubewright::{Direct, Outcome, Owned, Pass, Setup, Watched};
use kubewright_test::{Result, eventually};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::bench::*;

/// It has characters that JSON, Rust and URLs each escape, and a start that every form but base64 keeps.
const VALUE: &str = "planted4711 \"a/b\"é";

fn secret(name: &str, data: Value) -> Secret {
    from(json!({"metadata": {"name": name}, "stringData": data}))
}

fn text_of(secret: &Secret, key: &str) -> String {
    String::from_utf8(secret.data.as_ref().unwrap()[key].0.clone()).unwrap()
}

#[track_caller]
fn assert_masked(what: &str, output: &str) {
    let bytes = format!("{:?}", &VALUE.as_bytes()[..11]);
    for form in [
        "planted4711",
        &STANDARD.encode(VALUE)[..12],
        bytes.trim_matches(['[', ']']),
    ] {
        assert!(!output.contains(form), "{what} has {form}: {output}");
    }
    assert!(output.contains("[masked]"), "{what} quotes nothing: {output}");
}

type Handles = (Usual, Watched<Secret>, Owned<Secret>, Direct<Secret>);

fn handles(setup: &mut Setup<Script<Handles>>) -> Handles {
    (usual(setup), setup.watches(), setup.owns(), setup.direct(["get"]))
}

/// Comes by the value in the way that the Widget's name says, and quotes it in each place that a pass can write to.
fn quote<'a>((usual, watched, owned, direct): &'a Handles, widget: &'a Widget, pass: &'a Pass<Widget>) -> Step<'a> {
    Box::pin(async move {
        let api = direct.namespaced(pass, &widget.namespace().unwrap());
        let value = match widget.name_any().as_str() {
            "fetched" => text_of(&watched.fetch(pass, "login").await?.unwrap(), "password"),
            "direct" => text_of(&api.get("login").await?, "password"),
            "parsed" => {
                let file = text_of(&watched.fetch(pass, "file").await?.unwrap(), "login.json");
                serde_json::from_str::<Value>(&file)?["users"][0]
                    .as_str()
                    .unwrap()
                    .to_owned()
            }
            _ => {
                owned.apply(pass, secret("made", json!({"password": VALUE}))).await?;
                VALUE.to_owned()
            }
        };
        let escaped: String = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
        let header = STANDARD.encode(format!("ab:{value}"));
        let quoted = format!(
            "{value} {value:?} {:?} pg://u:{escaped}@db Basic {header}",
            value.as_bytes()
        );
        usual.status.update(pass, |status| status.note = Some(quoted.clone()));
        usual.status.set_condition(pass, "Connected", false, &value, &quoted);
        usual.status.checkpoint(pass).await?;
        pass.event(&value, &quoted);
        match widget.spec.mode.as_str() {
            "wait" => Ok(Outcome::waiting("Waiting", quoted)),
            _ => Ok(serde_json::from_value::<Vec<u8>>(value.into()).map(|_| Outcome::done())?),
        }
    })
}

#[tokio::test]
async fn no_status_event_or_explanation_has_a_value_that_a_pass_was_given_or_wrote() -> Result<()> {
    let bench = Bench::new().await?;
    bench.apply(&secret("login", json!({"password": VALUE}))).await?;
    let file = json!({"users": [VALUE]}).to_string();
    bench.apply(&secret("file", json!({"login.json": file}))).await?;
    let operator = bench.start(handles, quote).await?;
    for name in ["fetched", "direct", "parsed", "written"] {
        // The second pass of the last one has nothing to write.
        for (mode, reason) in [("wait", "Waiting"), ("fail", "ReconcileError")] {
            let widget = bench.reach(name, json!({"mode": mode}), reason).await?;
            let status = json!(widget.status).to_string();
            assert_masked(name, &status);
            assert!(!status.contains("Planted") && !status.contains(&STANDARD.encode(format!("ab:{VALUE}"))));
        }
        bench.wait_event(name, "invalid type").await?;
        assert_masked(name, &json!(bench.events(name).await?).to_string());
        let query = format!("kind=Widget&namespace={}&name={name}", bench.name());
        assert_masked(
            name,
            &get(format!("{}/debug/explain?{query}", operator.metrics_url())).await?,
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_status_may_give_an_address_and_another_targets_values_mask_nothing() -> Result<()> {
    let bench = Bench::new().await?;
    let _operator = bench
        .start(handles, |(usual, _, owned, _), widget, pass| {
            Box::pin(async move {
                if widget.name_any() == "shop" {
                    let data = json!({"host": "db.internal", "password": "guess-me-1", "owner": "shop"});
                    owned.apply(pass, secret("binding", data)).await?;
                }
                let note = Some("shop db.internal guess-me-1".to_owned());
                usual.status.update(pass, |status| status.note = note);
                Ok(Outcome::done())
            })
        })
        .await?;
    // Otherwise a tenant could try out guesses at another's password.
    for (name, note) in [
        ("shop", "shop db.internal [masked]"),
        ("other", "shop db.internal guess-me-1"),
    ] {
        let widget = bench.reach(name, json!({}), "True").await?;
        assert_eq!(widget.status.unwrap().note.unwrap(), note);
    }
    Ok(())
}

#[tokio::test]
async fn a_plan_shows_neither_the_new_value_of_a_copy_nor_the_old() -> Result<()> {
    let bench = Bench::new().await?;
    bench.apply(&secret("login", json!({"password": VALUE}))).await?;
    let mut old = bench
        .start(usual, |usual, _, pass| {
            Box::pin(async move {
                let map = json!({"metadata": {"name": "changed"}, "data": {"url": "pg://u:earlier@db"}});
                usual.maps.apply(pass, from(map)).await?;
                Ok(Outcome::done())
            })
        })
        .await?;
    bench.reach("a", json!({}), "True").await?;
    old.stop().await?;
    let new = bench.scripted(handles, |(usual, watched, ..), _, pass| {
        Box::pin(async move {
            let password = text_of(&watched.fetch(pass, "login").await?.unwrap(), "password");
            for name in ["changed", "created"] {
                let map = json!({"metadata": {"name": name}, "data": {"url": format!("pg://u:{password}@db")}});
                usual.maps.apply(pass, from(map)).await?;
            }
            Err(password.into())
        })
    });
    let plan = bench.plan(new).await?;
    assert_masked("the plan", &plan);
    assert!(plan.contains("~ data.url") && !plan.contains("earlier"), "{plan}");
    Ok(())
}

#[tokio::test]
async fn a_cache_of_metadata_has_no_copy_of_the_data() -> Result<()> {
    let bench = Bench::new().await?;
    let mut applied = secret("login", json!({"password": VALUE}));
    let copy = json!(applied).to_string();
    applied.metadata.annotations = from(json!({"kubectl.kubernetes.io/last-applied-configuration": copy, "a": "b"}));
    bench.apply(&applied).await?;
    let seen = Arc::new(Mutex::new(Value::Null));
    let declare = |setup: &mut Setup<_>| (usual(setup), setup.watches::<Secret>(), seen.clone());
    let _operator = bench
        .start(declare, |(_, secrets, seen), _, pass| {
            *seen.lock() = json!(secrets.metadata(pass, "login").unwrap().unwrap().annotations);
            Box::pin(async { Ok(Outcome::done()) })
        })
        .await?;
    bench.reach("a", json!({}), "True").await?;
    assert_eq!(*seen.lock(), json!({"a": "b"}));
    Ok(())
}

#[tokio::test]
async fn no_log_trace_or_error_report_has_it_though_a_library_quotes_it() -> Result<()> {
    let bench = Bench::new().await?;
    bench.apply(&secret("login", json!({"password": VALUE}))).await?;
    let target = json!({"metadata": {"name": "a", "labels": {"careless": ""}}});
    bench.apply::<ConfigMap>(&from(target)).await?;
    for format in ["text", "json"] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let received = Arc::<Mutex<[String; 2]>>::default();
        let kept = received.clone();
        let keep =
            async move |uri: http::Uri, body: String| kept.lock()[usize::from(uri.path() != "/v1/traces")] += &body;
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(keep)).into_future());
        let launch = bench.cluster.launch_program(env!("CARGO_BIN_EXE_careless"));
        let launch = launch
            .flag(format!("--namespace={}", bench.name()))
            .flag(format!("--log-format={format}"))
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}"))
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
            .env("OTEL_BSP_SCHEDULE_DELAY", "100")
            .env("SENTRY_DSN", format!("http://key@{address}/1"))
            .env("NO_PROXY", "127.0.0.1");
        let mut operator = launch.start().await?;
        let has_all = |text: &String| text.contains("cannot use") && text.contains("pass failed");
        eventually(async || Ok(ensure!(received.lock().iter().all(has_all)))).await?;
        operator.stop().await?;
        let ([traces, reports], log) = (received.lock().clone(), operator.log());
        assert_masked("the traces", &traces);
        assert_masked("the reports", &reports);
        assert_masked("the log", &log);
        let is_json = |line: &str| serde_json::from_str::<Value>(line).is_ok();
        assert_eq!(log.lines().all(is_json), format == "json", "{log}");
    }
    Ok(())
}
