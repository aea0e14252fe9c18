//! `<operator> explain`, which asks a running operator's route and prints the answer.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::Uri;
use kubewright_internal::description::EXPLAIN_PATH;
use kubewright_internal::explanation::{Explanation, NextPass, Question, QueueState, Refusal};

use crate::cli::{Explain, Flags, Format};
use crate::connect;

const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

fn own_url(flags: &Flags) -> Result<Uri, String> {
    let mut address = flags
        .metrics_bind_address
        .0
        .ok_or("the metrics listener is off; give --url")?;
    if address.ip().is_unspecified() {
        address.set_ip([127, 0, 0, 1].into());
    }
    format!("{}://{address}", if flags.metrics_secure { "https" } else { "http" })
        .parse()
        .map_err(|_| "give --url".to_owned())
}

pub(super) async fn ask(args: &Explain, flags: &Flags) -> Result<String, String> {
    let url = args.url.clone().map_or_else(|| own_url(flags), Ok)?;
    let mut config = kube::Config::new(url.clone());
    // The certificate is self-signed by default, and a port-forward has no name that it could hold.
    config.accept_invalid_certs = connect::is_loopback(&url);
    config.default_retry = false;
    // The pod's token goes only to the operator in the same pod, and never to a URL that was given.
    let may_use_pod_token = args.url.is_none() && flags.metrics_secure && Path::new(POD_TOKEN).exists();
    let own_token = may_use_pod_token.then(|| PathBuf::from(POD_TOKEN));
    if let Some(file) = args.token_file.clone().or(own_token) {
        config.auth_info.token = Some(connect::read_token(&file)?.into());
    }

    let (namespace, name) = args
        .object
        .split_once('/')
        .map_or((None, &*args.object), |(namespace, name)| (Some(namespace), name));
    let question = Question {
        kind: args.kind.clone(),
        namespace: namespace.map(str::to_owned),
        name: name.to_owned(),
    };
    let exchange = async {
        let request = http::Request::get(format!("{EXPLAIN_PATH}?{}", serde_urlencoded::to_string(question)?));
        let (head, body) = kube::Client::try_from(config)?
            .send(request.body(Vec::new().into())?)
            .await?
            .into_parts();
        Ok::<_, Box<dyn std::error::Error>>((
            head.status,
            String::from_utf8_lossy(&body.collect_bytes().await?).into_owned(),
        ))
    };
    let answered = tokio::time::timeout(Duration::from_secs(30), exchange)
        .await
        .map_err(Into::into)
        .flatten();
    let (status, body) = answered.map_err(|error| {
        format!("cannot reach an operator at {url}: {error}. Give --url, or run this in its pod with `kubectl exec`")
    })?;
    if let Ok(Refusal { error }) = serde_json::from_str(&body) {
        return Err(error);
    }
    let answer = serde_json::from_str(&body).map_err(|_| format!("{url} answers {status}: {}", body.trim()))?;
    match args.format {
        Format::Json => Ok(body),
        Format::Text => render(&answer).map_err(|error| error.to_string()),
    }
}

fn time(seconds: f64) -> String {
    let exact = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    if exact < Duration::from_secs(60) {
        format!("{exact:.1?}")
    } else {
        humantime::format_duration(Duration::from_secs(exact.as_secs())).to_string()
    }
}

fn render(answer: &Explanation) -> Result<String, std::fmt::Error> {
    let mut out = String::new();
    if !answer.leading {
        writeln!(
            out,
            "This replica is standing by. Ask the pod that `kubectl get leases` names, for the passes.\n"
        )?;
    }
    for view in &answer.controllers {
        writeln!(out, "{} {} (controller {})", answer.kind, answer.name, view.controller)?;
        writeln!(out, "Waits for: {}", view.waits_for.as_deref().unwrap_or("nothing"))?;
        if let Some(release) = &view.release {
            writeln!(out, "Release: {release}")?;
        }
        writeln!(out, "Next pass: {}", next_pass(&view.next))?;
        section(
            &mut out,
            "Caches that are not current",
            &view.stale_caches,
            String::clone,
        )?;
        section(
            &mut out,
            "Conditions",
            view.conditions.as_deref().unwrap_or_default(),
            |condition| {
                let reason = condition.reason.as_deref().unwrap_or_default();
                let message = condition.message.as_deref().unwrap_or_default();
                format!("{}={} {reason} {message}", condition.type_, condition.status)
            },
        )?;
        section(&mut out, "Children", &view.children, |child| {
            format!(
                "{} {}: {}",
                child.kind,
                child.name,
                child.message.as_deref().unwrap_or("ready")
            )
        })?;
        section(&mut out, "Read", &view.reads, |read| match read.found {
            Some(found) => format!("{} {}: {found} found", read.kind, read.name),
            None => format!("{} {}: not known", read.kind, read.name),
        })?;
        section(&mut out, "Last passes", &view.passes, |pass| {
            let ago = time(pass.seconds_ago);
            let took = time(pass.seconds);
            format!(
                "{ago:>8} ago  {took:>8}  {:8} {}  {}",
                pass.result, pass.cause, pass.message
            )
        })?;
    }
    Ok(out)
}

fn next_pass(next: &NextPass) -> String {
    let cause = next.cause.as_deref().unwrap_or_default();
    let on_a_change = "when it changes, or a child does, or something that it read";
    match next.state {
        QueueState::Running => "one is running".to_owned(),
        QueueState::Queued => format!("when a worker is free ({cause})"),
        QueueState::Scheduled => format!("in {} ({cause})", time(next.in_seconds.unwrap_or_default())),
        QueueState::Stalled if let Some(seconds) = next.in_seconds => format!("{on_a_change}; or in {}", time(seconds)),
        QueueState::Stalled => format!("only {on_a_change}"),
        QueueState::Idle => format!("{on_a_change}; or at the resync"),
    }
}

/// A title, and a line for each item. With no items, it is left out.
fn section<T>(out: &mut String, title: &str, items: &[T], line: impl Fn(&T) -> String) -> std::fmt::Result {
    if !items.is_empty() {
        writeln!(out, "{title}:")?;
    }
    for item in items {
        writeln!(out, "  {}", line(item).trim_end())?;
    }
    Ok(())
}
