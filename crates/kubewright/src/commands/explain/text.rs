//! An explanation as text. Pure.

use std::fmt::Write;
use std::time::Duration;

use kubewright_internal::explanation::{ChildState, Explanation, NextPass, QueueState};

fn time(seconds: f64) -> String {
    let exact = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    if exact < Duration::from_secs(60) {
        format!("{exact:.1?}")
    } else {
        humantime::format_duration(Duration::from_secs(exact.as_secs())).to_string()
    }
}

pub(super) fn render(answer: &Explanation) -> Result<String, std::fmt::Error> {
    let mut out = String::new();
    if !answer.leading {
        writeln!(
            out,
            "This replica is standing by. Run `explain` from outside its pod, which finds the leader.\n"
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
        if !view.children.is_empty() {
            writeln!(out, "Children:")?;
            tree(&mut out, &view.children, "  ")?;
        }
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

fn tree(out: &mut String, children: &[ChildState], indent: &str) -> std::fmt::Result {
    for (place, child) in children.iter().enumerate() {
        let (branch, below) = if place + 1 == children.len() {
            ("└─", "   ")
        } else {
            ("├─", "│  ")
        };
        let state = child.message.as_deref().unwrap_or("ready");
        writeln!(out, "{indent}{branch} {} {}: {state}", child.kind, child.name)?;
        tree(out, &child.children, &format!("{indent}{below}"))?;
    }
    Ok(())
}
