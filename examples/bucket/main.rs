//! A resource in an outside HTTP API. `storage.rs` is the client for that.
//!
//! `cargo xtask dev --example bucket -- --storage-url URL`. `tests.rs` has a small server with the API that it expects.

use kubewright::outside::{Accounts, Clients, Limits, Managed};
use kubewright::prelude::*;

use self::storage::{Flags, Storage};

mod storage;

#[resource(group = "example.com", version = "v1", status = BucketStatus)]
struct BucketSpec {
    /// Whether anyone may read it.
    #[default]
    public: bool,
}

#[status]
struct BucketStatus {
    /// The storage service's name for it.
    id: Option<String>,
}

struct Buckets {
    accounts: Accounts<Storage>,
    buckets: Managed<Storage, BucketSpec>,
    status: Status<BucketStatus>,
}

impl Buckets {
    fn new(setup: &mut Setup<Self>, clients: &Clients<Storage>) -> Self {
        let accounts = Accounts::new(setup, clients);
        Self {
            buckets: Managed::new(setup, "bucket", &accounts),
            status: setup.status(),
            accounts,
        }
    }
}

impl Reconciler for Buckets {
    type Target = Bucket;

    async fn reconcile(&self, bucket: &Bucket, pass: &Pass<Bucket>) -> Result<Outcome> {
        let account = self.accounts.only()?;
        let made = self.buckets.apply(pass, &account, "main", &bucket.spec).await?;
        self.status.update(pass, |status| status.id = Some(made.id().into()));
        Ok(Outcome::done())
    }
}

fn operator(limits: Limits) -> Operator {
    let mut operator = Operator::new("bucket-operator", "example.com").crd::<Bucket>();
    let flags = operator.flags::<Flags>();
    let clients = Clients::one(limits, move || Storage::connect(flags.clone()));
    operator.controller("bucket", |setup| Buckets::new(setup, &clients))
}

fn main() -> std::process::ExitCode {
    operator(Limits::default()).main()
}

#[cfg(test)]
mod tests;
