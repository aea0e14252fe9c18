//! Rust types as CRDs: each either works on a real API server, or is refused with its path and the fix.

use kubewright::Version;
use kubewright_test::{Cluster, Result, Sandbox};
use serde_json::{Value, json};

macro_rules! types {
    ($($item:item)*) => { $(#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)] $item)* };
}

macro_rules! kind {
    ($spec:ident $name:tt { $($fields:tt)* }) => {
        #[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
        #[kube(group = "schemas.example.com", version = "v1", kind = $name, namespaced)]
        #[kube(schema = "disabled", derive = "JsonSchema")]
        struct $spec { $($fields)* }
    };
}

mod built_in;
mod features;
mod parsed;
mod shapes;
mod unreadable;

async fn installed<K: Version>() -> Result<Sandbox> {
    let cluster = Cluster::shared().await?;
    let crd = kubewright::crd::<K>()?;
    let errors = kubewright_crd::lint(&json!(crd))
        .into_iter()
        .filter(|it| it.severity == kubewright_crd::Severity::Error);
    assert_eq!(errors.collect::<Vec<_>>(), []);
    assert!(
        json!(crd).to_string().len() < 100_000,
        "`kubectl apply` takes 256 KiB, for all versions together"
    );
    cluster.install_crds([crd]).await?;
    cluster.sandbox().await
}

/// Applies an object with this spec, and returns the spec as `K` reads and writes it.
async fn stored<K: Version>(sandbox: &Sandbox, spec: &Value) -> Result<Value> {
    let object =
        json!({"apiVersion": K::api_version(&()), "kind": K::kind(&()), "metadata": {"name": "a"}, "spec": spec});
    sandbox.apply_yaml(&object.to_string()).await?;
    let read = sandbox.get::<K>("a").await.expect("what is stored can be read");
    Ok(json!(read)["spec"].take())
}
