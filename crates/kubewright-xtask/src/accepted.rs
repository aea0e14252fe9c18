//! The breaks of CRDs that the author has accepted, for `crd diff`, `deploy` and `bundle`.

use std::path::Path;

use anyhow::{Context, Result};
use kubewright_crd::{Finding, Severity};

pub(crate) const FILE: &str = "deploy/accepted-breaks.txt";

/// Marks as accepted each error that is a line of the file at `path`.
pub(crate) fn mark(findings: &mut [Finding], path: &Path) -> Result<()> {
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let accepted: Vec<&str> = text
        .lines()
        .map(|line| line.trim_start_matches('\u{feff}').trim().trim_start_matches("error: "))
        .collect();
    for finding in findings.iter_mut().filter(|it| it.severity == Severity::Error) {
        if accepted.contains(&finding.to_string().trim()) {
            finding.severity = Severity::Accepted;
        }
    }
    Ok(())
}

/// Prints the findings, and says whether each error among them is accepted in the project at `root`.
pub(crate) fn are_all_accepted(mut findings: Vec<Finding>, root: &Path) -> Result<bool> {
    let file = root.join(FILE);
    if file.exists() {
        mark(&mut findings, &file)?;
    }
    for finding in &findings {
        eprintln!("{}", finding.line());
    }
    Ok(findings.iter().all(|finding| finding.severity != Severity::Error))
}
