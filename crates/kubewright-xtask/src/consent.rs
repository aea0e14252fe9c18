//! Asking before a command deletes from a cluster. The current context is often not the one that people think it is.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::session::Session;

/// Succeeds if the command named its context, or if the person at the terminal types how many objects will go.
pub(crate) fn to_delete(session: &Session, objects: &[Value]) -> Result<()> {
    if session.is_named || objects.is_empty() {
        return Ok(());
    }
    let harm = format!("would delete {} in {session}", summary(objects));
    let terminal = std::io::stdin();
    ensure!(
        terminal.is_terminal(),
        "this {harm}. If that is the cluster that you mean, pass `--context {}`",
        session.context
    );
    eprint!("This {harm}.\nTo go on, type how many objects that is: ");
    let mut answer = String::new();
    terminal.read_line(&mut answer)?;
    ensure!(
        answer.trim() == objects.len().to_string(),
        "the answer was not {}",
        objects.len()
    );
    Ok(())
}

/// As in `3 objects (1 Deployment, 2 WebApp)`.
fn summary(objects: &[Value]) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    for object in objects {
        *counts.entry(object["kind"].as_str().unwrap_or_default()).or_default() += 1;
    }
    let kinds: Vec<String> = counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    let noun = if objects.len() == 1 { "object" } else { "objects" };
    format!("{} {noun} ({})", objects.len(), kinds.join(", "))
}
