//~ String` cannot be a controller's Target
//~ `Dynamic`, `Singleton` or `External<T>`
use kubewright::{Outcome, Pass, Reconciler, Result};

struct Names;

impl Reconciler for Names {
    type Target = String;

    async fn reconcile(&self, _: &String, _: &Pass<String>) -> Result<Outcome> {
        Ok(Outcome::done())
    }
}
