//! How findings are printed.

use anyhow::Result;
use kubewright_crd::{Finding, Severity};
use serde_json::{Value, json};

use crate::shell::print;

#[derive(clap::Args)]
pub(crate) struct Output {
    /// How the result is printed
    #[arg(long, default_value = "text")]
    pub(super) format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

/// Returns whether there is no error.
pub(super) fn report(findings: &[(Option<String>, Finding)], crds: usize, format: Format) -> Result<bool> {
    let count = |severity| {
        findings
            .iter()
            .filter(|(_, finding)| finding.severity == severity)
            .count()
    };
    let errors = count(Severity::Error);
    let warnings = count(Severity::Warning);
    if format == Format::Json {
        let each = findings.iter().map(|(file, finding)| {
            let mut finding = json!(finding);
            finding["file"] = json!(file);
            finding
        });
        let all = json!({"crds": crds, "errors": errors, "warnings": warnings, "findings": each.collect::<Value>()});
        print(format_args!("{all:#}\n"))?;
    } else {
        print(
            findings
                .iter()
                .map(|(_, finding)| finding.line() + "\n")
                .collect::<String>(),
        )?;
        eprintln!("CRDs: {crds}, errors: {errors}, warnings: {warnings}");
    }
    Ok(errors == 0)
}
