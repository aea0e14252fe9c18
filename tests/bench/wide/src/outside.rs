//! An outside system in memory, so that all the cost is the framework's.

use std::collections::HashMap;
use std::time::Duration;

use kubewright::outside::{Accounts, Client, Clients, Diff, Found, FoundBy, Limits, Managed, Provider, Which};
use kubewright::{Operator, Result};
use parking_lot::Mutex;

use crate::load::{self, LoadSpec};

/// Each value is kept under its mark, which is its ID too.
#[derive(Default)]
struct Store(Mutex<HashMap<String, String>>);

impl Client for Store {
    fn account(&self) -> &str {
        "memory"
    }
}

impl Provider<LoadSpec> for Store {
    type State = String;
    const FOUND_BY: FoundBy = FoundBy::Mark;
    const HOLDS_DATA: bool = false;

    async fn find(&self, which: &Which) -> Result<Vec<Found<String>>> {
        let value = self.0.lock().get(&which.mark).cloned();
        let found = value.map(|value| Found::new(&which.mark, Some(which.mark.clone()), value));
        Ok(Vec::from_iter(found))
    }

    fn compare(spec: &LoadSpec, value: &String, diff: &mut Diff) {
        diff.field("value", &spec.value, value);
    }

    async fn create(&self, spec: &LoadSpec, which: &Which) -> Result<String> {
        self.0.lock().insert(which.mark.clone(), spec.value.clone());
        Ok(which.mark.clone())
    }

    async fn update(&self, _: &Found<String>, spec: &LoadSpec, which: &Which) -> Result<()> {
        self.create(spec, which).await.map(drop)
    }

    async fn delete(&self, found: &Found<String>) -> Result<()> {
        self.0.lock().remove(&found.id);
        Ok(())
    }
}

pub(crate) fn operator() -> Operator {
    // With the default limit, that would be all that is measured.
    let limits = Limits {
        calls_per_second: 10_000,
        poll: Duration::from_secs(3600),
        ..Limits::default()
    };
    load::operator(
        |setup| {
            let accounts = Accounts::new(setup, &Clients::one(limits, async || Ok(Store::default())));
            (Managed::<Store, LoadSpec>::new(setup, "value", &accounts), accounts)
        },
        |this, load, pass| {
            Box::pin(async move {
                let (values, accounts) = &this.handles;
                for name in load.child_names() {
                    values.apply(pass, &accounts.only()?, &name, &load.spec).await?;
                }
                Ok(None)
            })
        },
    )
}
