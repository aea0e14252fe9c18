use std::marker::PhantomData;
use std::sync::Arc;

use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource};

use crate::author::Pass;
use crate::model::{Kind, SiteName};
use crate::pass::state::PassContext;
use crate::pass::writes::progress;

/// A plain [`kube::Api`], for what the other handles do not cover: eviction, scale, exec, a live read.
///
/// A verb that no handle declared is refused before it is sent, and so is a write from a replica that does not lead.
/// Its writes bypass the cache, so the next pass may not see them yet.
///
/// ```
/// # use k8s_openapi::api::core::v1::Node;
/// # use kubewright_runtime::{Direct, Pass, Reconciler, Result, Setup};
/// fn declare<R: Reconciler>(setup: &mut Setup<R>) -> Direct<Node> {
///     setup.direct(["get"])
/// }
///
/// async fn read_live<T>(nodes: &Direct<Node>, pass: &Pass<T>, name: &str) -> Result<Node> {
///     Ok(nodes.all(pass).get(name).await?)
/// }
/// ```
pub struct Direct<K> {
    site: Option<SiteName>,
    kind: PhantomData<fn() -> K>,
}

impl<K: Kind> Direct<K> {
    pub(in crate::author) fn new(site: Option<SiteName>) -> Self {
        Self {
            site,
            kind: PhantomData,
        }
    }

    fn client<T>(&self, pass: &Pass<T>) -> kube::Client {
        match pass.context.cluster_at(self.site.as_ref()) {
            Ok(cluster) if progress::has_unstored_counts(&pass.context) => {
                after_storing_counts(pass.context.clone(), cluster.author_client.clone())
            }
            Ok(cluster) => cluster.author_client.clone(),
            // An `Api` cannot fail until it is used.
            Err(error) => {
                let refuse = move |_| std::future::ready(Err::<http::Response<kube::client::Body>, _>(error.clone()));
                kube::Client::new(tower::service_fn(refuse), "")
            }
        }
    }

    /// For a cluster-scoped kind, or to list a kind in every namespace.
    pub fn all<T>(&self, pass: &Pass<T>) -> Api<K> {
        Api::all(self.client(pass))
    }
}

impl<K: Kind + Resource<Scope = NamespaceResourceScope>> Direct<K> {
    /// For one namespace.
    pub fn namespaced<T>(&self, pass: &Pass<T>, namespace: &str) -> Api<K> {
        Api::namespaced(self.client(pass), namespace)
    }
}

/// A client whose requests wait until the status has the counts that this pass was shown.
fn after_storing_counts(pass: Arc<PassContext>, client: kube::Client) -> kube::Client {
    let namespace = client.default_namespace().to_owned();
    let send = move |request| {
        let (pass, client) = (pass.clone(), client.clone());
        async move {
            let stored = progress::store_counts(&pass).await;
            stored.map_err(|error| kube::Error::Service(error.into()))?;
            client.send(request).await
        }
    };
    kube::Client::new(tower::service_fn(send), namespace)
}
