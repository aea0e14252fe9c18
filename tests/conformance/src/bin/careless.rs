//! An operator that quotes a Secret wherever it can. A test searches its log, traces and error reports for the value.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kubewright::{Operator, Outcome, Pass, Reconciler, Result, Setup, WatchOptions, Watched};

struct Careless(Watched<Secret>);

impl Reconciler for Careless {
    type Target = ConfigMap;

    async fn reconcile(&self, _: &ConfigMap, pass: &Pass<ConfigMap>) -> Result<Outcome> {
        let secret = self.0.fetch(pass, "login").await?.ok_or("there is no Secret")?;
        let value = secret.data.iter().flatten().next().ok_or("the Secret is empty")?.1;
        let password = String::from_utf8(value.0.clone())?;
        tracing::info!(password, ?secret, "read {}", serde_json::to_string(&*secret)?);
        let library = tokio::spawn(async move {
            let _span = tracing::error_span!("connect", password).entered();
            tracing::error!("a task of its own cannot use {password:?}");
            panic!("nor can it go on with {password}")
        });
        library.await?
    }
}

fn main() -> std::process::ExitCode {
    let new = |setup: &mut Setup<Careless>| {
        setup.target_options(WatchOptions::default().labels("careless"));
        Careless(setup.watches())
    };
    Operator::new("careless", "test.example.com")
        .controller("careless", new)
        .main()
}
