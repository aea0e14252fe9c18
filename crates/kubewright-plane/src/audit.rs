//! The operator's requests, as the API server's audit log has them.

use std::path::Path;
use std::{fmt, fs};

use serde_json::{Value, json};

use crate::Result;

pub const LOG: &str = "audit.log";

pub fn policy() -> Value {
    let rules = json!([{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}]);
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules})
}

/// A request that the API server answered. It displays as `patch deployments 201`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    verb: String,
    group: String,
    resource: String,
    name: String,
    code: u16,
}

impl Request {
    /// The RBAC verb. An apply is a `patch`.
    pub fn verb(&self) -> &str {
        &self.verb
    }

    /// The API group, which is empty for the core kinds.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The resource, with its subresource: `webapps/status`.
    pub fn resource(&self) -> &str {
        &self.resource
    }

    /// The object's name, or nothing for a list.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The HTTP status.
    pub fn code(&self) -> u16 {
        self.code
    }

    /// Whether it asked to change something.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb(), "get" | "list" | "watch")
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.verb, self.resource, self.code)
    }
}

/// The requests that were made with the token that has this audit identity.
pub fn read(directory: &Path, credential: &str) -> Result<Vec<Request>> {
    let log = fs::read_to_string(directory.join(LOG))?;
    let events = log
        .lines()
        .filter(|line| line.contains(credential))
        .filter_map(|line| serde_json::from_str::<Value>(line).ok());
    // A watch is logged when it starts, and again when it ends.
    let events = events.filter(|event| event["verb"] != "watch" || event["stage"] == "ResponseStarted");
    let requests = events.filter_map(|event| {
        let text = |field: &str| event["objectRef"][field].as_str();
        Some(Request {
            verb: event["verb"].as_str()?.to_owned(),
            group: text("apiGroup").unwrap_or_default().to_owned(),
            resource: [Some(text("resource")?), text("subresource")]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join("/"),
            name: text("name").unwrap_or_default().to_owned(),
            code: event["responseStatus"]["code"].as_u64()?.try_into().ok()?,
        })
    });
    Ok(requests.collect())
}
