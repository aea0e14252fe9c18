use std::fmt;

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    /// A break that the author has acknowledged.
    Accepted,
}

/// It displays as one line, without its severity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// The kind of finding, for programs.
    pub code: &'static str,
    pub crd: String,
    /// With a version, `path` is a field of the objects. Without one, it is a field of the CRD.
    pub version: Option<String>,
    pub path: String,
    pub message: String,
}

impl Finding {
    /// The line with its severity in front.
    pub fn line(&self) -> String {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Accepted => "accepted",
        };
        format!("{severity}: {self}")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = [
            self.crd.as_str(),
            self.version.as_deref().unwrap_or_default(),
            &self.path,
        ];
        let place: Vec<&str> = place.into_iter().filter(|part| !part.is_empty()).collect();
        // A file's own text must not add lines, or move a terminal's cursor.
        f.write_str(&format!("{}: {}", place.join(" "), self.message).replace(char::is_control, " "))
    }
}

/// The findings about one CRD.
#[derive(Default)]
pub(crate) struct Report {
    crd: String,
    pub(crate) version: Option<String>,
    pub(crate) findings: Vec<Finding>,
    errors: usize,
}

impl Report {
    pub(crate) fn new(crd: &Value) -> Self {
        Self {
            crd: crd["metadata"]["name"].as_str().unwrap_or("(unnamed)").to_owned(),
            ..Self::default()
        }
    }

    pub(crate) fn error(&mut self, code: &'static str, path: &str, message: impl fmt::Display) {
        self.errors += 1;
        self.add(Severity::Error, code, path, message.to_string());
    }

    pub(crate) fn warn(&mut self, code: &'static str, path: &str, message: impl fmt::Display) {
        self.add(Severity::Warning, code, path, message.to_string());
    }

    pub(crate) fn errors(&self) -> usize {
        self.errors
    }

    fn add(&mut self, severity: Severity, code: &'static str, path: &str, message: String) {
        let crd = self.crd.clone();
        let version = self.version.clone();
        let path = path.trim_start_matches('.').to_owned();
        self.findings.push(Finding {
            severity,
            code,
            crd,
            version,
            path,
            message,
        });
    }
}
