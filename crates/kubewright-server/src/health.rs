use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, Uri};
use axum::routing::get;
use futures::FutureExt;
use futures::future::{BoxFuture, join_all};

/// A probe waits one second by default.
const CHECK_TIMEOUT: Duration = Duration::from_millis(900);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Gate {
    Liveness,
    Readiness,
    Nothing,
}

#[derive(Clone)]
struct Check {
    name: String,
    gate: Gate,
    run: Arc<dyn Fn() -> BoxFuture<'static, Result<(), String>> + Send + Sync>,
}

/// `/healthz` and `/readyz`, in the API server's format: `?verbose` lists the checks, `?exclude=NAME` skips one, and
/// `/readyz/NAME` runs one alone. A check fails if it panics or takes most of a second.
#[derive(Clone, Default)]
#[must_use]
pub struct Health {
    checks: Vec<Check>,
}

impl Health {
    /// Adds a check to `/healthz`. When it fails, the pod is restarted.
    pub fn liveness<F, E>(self, name: &str, check: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        self.add(name, Gate::Liveness, check)
    }

    /// Adds a check to `/readyz`. While it fails, the pod gets no webhook calls.
    pub fn readiness<F, E>(self, name: &str, check: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        self.add(name, Gate::Readiness, check)
    }

    /// Adds a check that `/readyz?verbose` shows and `/readyz/NAME` runs, but that never fails `/readyz`.
    pub fn information<F, E>(self, name: &str, check: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        self.add(name, Gate::Nothing, check)
    }

    fn add<F, E>(mut self, name: &str, gate: Gate, check: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), E>> + Send + 'static,
        E: Display,
    {
        let run = Arc::new(move || check().map(|result| result.map_err(|error| error.to_string())).boxed());
        self.checks.push(Check {
            name: name.to_owned(),
            gate,
            run,
        });
        self
    }

    /// The routes.
    pub fn router(self) -> Router {
        let (live, ready): (Vec<_>, Vec<_>) = self.checks.into_iter().partition(|check| check.gate == Gate::Liveness);
        [("healthz", live), ("readyz", ready)]
            .into_iter()
            .fold(Router::new(), |router, (probe, checks)| {
                let for_all = Arc::new(checks.clone());
                let for_one = Arc::new(checks);
                router
                    .route(
                        &format!("/{probe}"),
                        get(async move |uri: Uri| all(probe, &for_all, uri.query().unwrap_or("")).await),
                    )
                    .route(
                        &format!("/{probe}/{{name}}"),
                        get(async move |Path(name): Path<String>| one(&for_one, &name).await),
                    )
            })
    }
}

async fn run(check: &Check) -> Result<(), String> {
    let guarded = std::panic::AssertUnwindSafe(async { (check.run)().await }).catch_unwind();
    match tokio::time::timeout(CHECK_TIMEOUT, guarded).await {
        Ok(result) => result.unwrap_or_else(|_| Err("the check panicked".to_owned())),
        Err(_) => Err("the check timed out".to_owned()),
    }
}

async fn one(checks: &[Check], name: &str) -> (StatusCode, String) {
    let Some(check) = checks.iter().find(|check| check.name == name) else {
        let names: Vec<&str> = checks.iter().map(|check| check.name.as_str()).collect();
        return (
            StatusCode::NOT_FOUND,
            format!("no such check; there are: {}\n", names.join(", ")),
        );
    };
    match run(check).await {
        Ok(()) => (StatusCode::OK, "ok".to_owned()),
        Err(why) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{why}\n")),
    }
}

async fn all(probe: &str, checks: &[Check], query: &str) -> (StatusCode, String) {
    let options = || query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let checks: Vec<&Check> = checks
        .iter()
        .filter(|check| !options().any(|pair| pair == ("exclude", &check.name)))
        .collect();
    let mut report = String::new();
    let mut failed = false;
    for (Check { name, gate, .. }, result) in checks.iter().zip(join_all(checks.iter().map(|check| run(check))).await) {
        failed |= result.is_err() && *gate != Gate::Nothing;
        report += &match result {
            Ok(()) => format!("[+]{name} ok\n"),
            Err(why) if *gate == Gate::Nothing => format!("[ ]{name} does not gate readiness: {why}\n"),
            Err(why) => format!("[-]{name} failed: {why}\n"),
        };
    }
    match (failed, options().any(|(name, _)| name == "verbose")) {
        (true, _) => (
            StatusCode::INTERNAL_SERVER_ERROR,
            format!("{report}{probe} check failed\n"),
        ),
        (false, true) => (StatusCode::OK, format!("{report}{probe} check passed\n")),
        (false, false) => (StatusCode::OK, "ok".to_owned()),
    }
}
