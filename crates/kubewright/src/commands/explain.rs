//! `<operator> explain`, and the route that it asks.

use std::fmt::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use http::{StatusCode, Uri, header};
use kubewright_internal::description::EXPLAIN_PATH;
use kubewright_internal::json::items;
use kubewright_runtime::{Key, Monitor};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::flags::{Flags, LogFormat};

const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// The object's kind or resource, such as WebApp or webapps
    kind: String,
    /// NAMESPACE/NAME, or NAME for a kind that has no namespace
    object: String,
    /// The operator's metrics listener. The default is --metrics-bind-address, on this machine
    #[arg(long)]
    url: Option<Uri>,
    /// A bearer token, for an operator with --metrics-secure. In its own pod, the default is its ServiceAccount's
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How the result is printed
    #[arg(long, default_value = "text")]
    format: LogFormat,
}

#[derive(Deserialize, Serialize)]
struct Question {
    kind: String,
    namespace: Option<String>,
    name: String,
}

pub(crate) fn router(monitor: Monitor) -> Router {
    let answer = async move |Query(Question { kind, namespace, name }): Query<Question>| {
        let (status, body) = match monitor.explain(&kind, &Key::new(namespace.as_deref(), &name)) {
            Ok(explanation) => (StatusCode::OK, explanation),
            Err(error) => (StatusCode::NOT_FOUND, json!({"error": error.to_string()})),
        };
        (status, [(header::CONTENT_TYPE, "application/json")], format!("{body:#}\n"))
    };
    Router::new().route(EXPLAIN_PATH, get(answer))
}

fn own_url(flags: &Flags) -> Result<Uri, String> {
    let mut address = flags.metrics_bind_address.0.ok_or("the metrics listener is off; give --url")?;
    if address.ip().is_unspecified() {
        address.set_ip([127, 0, 0, 1].into());
    }
    format!("{}://{address}", if flags.metrics_secure { "https" } else { "http" })
        .parse()
        .map_err(|_| "give --url".to_owned())
}

pub(super) async fn ask(args: &Args, flags: &Flags) -> Result<String, String> {
    let url = args.url.clone().map_or_else(|| own_url(flags), Ok)?;
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let mut config = kube::Config::new(url.clone());
    // The certificate is self-signed by default, and a port-forward has no name that it could hold.
    config.accept_invalid_certs = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    config.default_retry = false;
    let own_token =
        Some(PathBuf::from(POD_TOKEN)).filter(|path| args.url.is_none() && flags.metrics_secure && path.exists());
    config.auth_info.token_file = args.token_file.clone().or(own_token).map(|path| path.display().to_string());

    let (namespace, name) =
        args.object.split_once('/').map_or((None, &*args.object), |(namespace, name)| (Some(namespace), name));
    let question = Question { kind: args.kind.clone(), namespace: namespace.map(str::to_owned), name: name.to_owned() };
    let exchange = async {
        let request = http::Request::get(format!("{EXPLAIN_PATH}?{}", serde_urlencoded::to_string(question)?));
        let (head, body) = kube::Client::try_from(config)?.send(request.body(Vec::new().into())?).await?.into_parts();
        Ok::<_, Box<dyn std::error::Error>>((
            head.status,
            String::from_utf8_lossy(&body.collect_bytes().await?).into_owned(),
        ))
    };
    let answered = tokio::time::timeout(Duration::from_secs(30), exchange).await.map_err(Into::into).flatten();
    let (status, body) = answered.map_err(|error| {
        format!("cannot reach an operator at {url}: {error}. Give --url, or run this in its pod with `kubectl exec`")
    })?;
    let answer: Value = serde_json::from_str(&body).map_err(|_| format!("{url} answers {status}: {}", body.trim()))?;
    match answer["error"].as_str() {
        Some(error) => Err(error.to_owned()),
        None if args.format == LogFormat::Json => Ok(body),
        None => render(&answer).map_err(|error| error.to_string()),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn seconds(value: &Value) -> String {
    let exact = Duration::try_from_secs_f64(value.as_f64().unwrap_or(0.0)).unwrap_or_default();
    if exact < Duration::from_secs(60) {
        format!("{exact:.1?}")
    } else {
        humantime::format_duration(Duration::from_secs(exact.as_secs())).to_string()
    }
}

fn render(answer: &Value) -> Result<String, std::fmt::Error> {
    let mut out = String::new();
    if answer["leading"] != true {
        writeln!(out, "This replica is standing by. Ask the pod that `kubectl get leases` names, for the passes.\n")?;
    }
    for it in items(&answer["controllers"]) {
        writeln!(out, "{} {} (controller {})", text(&answer["kind"]), text(&answer["name"]), text(&it["controller"]))?;
        writeln!(out, "Waits for: {}", it["waitsFor"].as_str().unwrap_or("nothing"))?;
        let (next, cause) = (&it["next"], text(&it["next"]["cause"]));
        match text(&next["state"]) {
            "running" => writeln!(out, "Next pass: one is running")?,
            "queued" => writeln!(out, "Next pass: when a worker is free ({cause})")?,
            "scheduled" => writeln!(out, "Next pass: in {} ({cause})", seconds(&next["inSeconds"]))?,
            "stalled" => writeln!(out, "Next pass: only when it changes, or a child does, or something that it read")?,
            _ => writeln!(
                out,
                "Next pass: when it changes, or a child does, or something that it read; or at the resync"
            )?,
        }
        let named = |it: &Value| format!("{} {}", text(&it["kind"]), text(&it["name"]));
        type Line<'a> = &'a dyn Fn(&Value) -> String;
        let sections: [(&str, &str, Line<'_>); 4] = [
            ("Conditions", "conditions", &|it| {
                format!(
                    "{}={} {} {}",
                    text(&it["type"]),
                    text(&it["status"]),
                    text(&it["reason"]),
                    text(&it["message"])
                )
            }),
            ("Children", "children", &|it| format!("{}: {}", named(it), it["message"].as_str().unwrap_or("ready"))),
            ("Read", "reads", &|it| format!("{}: {} found", named(it), it["found"])),
            ("Last passes", "passes", &|it| {
                let (ago, took) = (seconds(&it["secondsAgo"]), seconds(&it["seconds"]));
                format!(
                    "{ago:>8} ago  {took:>8}  {:8} {}  {}",
                    text(&it["result"]),
                    text(&it["cause"]),
                    text(&it["message"])
                )
            }),
        ];
        for (title, field, line) in sections.into_iter().filter(|(_, field, _)| !it[field][0].is_null()) {
            writeln!(out, "{title}:")?;
            items(&it[field]).try_for_each(|item| writeln!(out, "  {}", line(item).trim_end()))?;
        }
    }
    Ok(out)
}
