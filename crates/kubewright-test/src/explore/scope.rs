//! The part of the cluster in which one history after another runs.

use anyhow::Context;
use http::Method;
use kube::core::{ApiResource, DynamicObject};
use kube::{Client, Resource};
use serde_json::Value;

use super::id::{Id, NEIGHBOUR};
use crate::{Cluster, Result};

#[derive(Clone)]
pub(super) struct ObservedKind {
    /// What histories call it: the kind, followed by its group if an earlier kind has the same name.
    pub(super) name: String,
    pub(super) api: ApiResource,
    pub(super) namespaced: bool,
}

#[derive(Clone)]
pub(super) struct Scope {
    pub(super) client: Client,
    pub(super) sandbox: String,
    pub(super) neighbour: String,
    /// The kinds that are observed. No two have the same name.
    pub(super) kinds: Vec<ObservedKind>,
    /// Whether it is the whole cluster, and not only its two namespaces.
    pub(super) is_cluster_wide: bool,
}

/// What histories call a kind, in any of its versions.
pub(super) fn name_of<'a>(kinds: &'a [ObservedKind], api: &ApiResource) -> &'a str {
    let is_it = |known: &&ObservedKind| known.api.kind == api.kind && known.api.group == api.group;
    kinds.iter().find(is_it).map_or("", |known| &known.name)
}

/// What the API server said to a request.
pub(super) enum Response {
    Done(Value),
    Conflict,
    /// The object is absent, or the request is invalid or denied.
    Refused(String),
}

impl Scope {
    pub(super) async fn new(cluster: &Cluster, kinds: &[ObservedKind], is_cluster_wide: bool) -> Result<Self> {
        Ok(Self {
            client: cluster.client(),
            sandbox: cluster.sandbox().await?.name().to_owned(),
            neighbour: cluster.sandbox().await?.name().to_owned(),
            kinds: kinds.to_vec(),
            is_cluster_wide,
        })
    }

    pub(super) fn id(&self, kind: &ApiResource, namespace: Option<&str>, name: &str) -> Id {
        let namespace = match namespace {
            Some(namespace) if namespace == self.neighbour => Some(NEIGHBOUR),
            namespace => namespace.filter(|namespace| *namespace != self.sandbox),
        };
        Id::new(name_of(&self.kinds, kind), namespace, name)
    }

    /// The object that has this path, if it is observed.
    pub(super) fn id_at(&self, path: &str) -> Option<Id> {
        let (collection, name) = path.rsplit_once('/')?;
        let segments: Vec<&str> = collection.split('/').collect();
        let (group, rest) = match &segments[..] {
            ["", "api", _, rest @ ..] => ("", rest),
            ["", "apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let is_it = |kind: &&ObservedKind| kind.api.group == group && rest.last() == Some(&kind.api.plural.as_str());
        let kind = self.kinds.iter().find(is_it)?;
        let namespace = rest.get(1).copied();
        self.observes(namespace).then(|| self.id(&kind.api, namespace, name))
    }

    pub(super) fn observes(&self, namespace: Option<&str>) -> bool {
        self.is_cluster_wide
            || namespace.is_none_or(|namespace| namespace == self.sandbox || namespace == self.neighbour)
    }

    pub(super) fn kind(&self, name: &str) -> Result<&ObservedKind> {
        let found = self.kinds.iter().find(|kind| kind.name == name);
        found
            .with_context(|| format!("the kind {name} is not observed; it needs a handle that watches it, or a sample"))
    }

    pub(super) fn namespace(&self, id: &Id) -> Result<Option<String>> {
        let namespace = match id.namespace() {
            None => &self.sandbox,
            Some(NEIGHBOUR) => &self.neighbour,
            Some(other) => other,
        };
        Ok(self.kind(id.kind_name())?.namespaced.then(|| namespace.to_owned()))
    }

    /// Whether the object is in one of the scope's own two namespaces.
    pub(super) fn is_in_its_namespaces(&self, id: &Id) -> bool {
        let namespace = self.namespace(id).ok().flatten();
        namespace.is_some_and(|namespace| namespace == self.sandbox || namespace == self.neighbour)
    }

    /// `rest` follows the object's path, or for a `POST` its collection's. A `PATCH` is a JSON merge patch.
    pub(super) async fn send(&self, method: Method, id: &Id, rest: &str, body: &Value) -> Result<Response> {
        let collection = DynamicObject::url_path(&self.kind(id.kind_name())?.api, self.namespace(id)?.as_deref());
        let (url, format) = match method {
            Method::POST => (format!("{collection}{rest}"), "application/json"),
            Method::PATCH => (
                format!("{collection}/{}{rest}", id.name()),
                "application/merge-patch+json",
            ),
            _ => (format!("{collection}/{}{rest}", id.name()), "application/json"),
        };
        let body = if body.is_null() {
            Vec::new()
        } else {
            serde_json::to_vec(body)?
        };
        let send = async || {
            let request = http::Request::builder().method(&method).uri(&url);
            let request = request.header(http::header::CONTENT_TYPE, format).body(body.clone());
            self.client.request(request.map_err(kube::Error::HttpError)?).await
        };
        match kubewright_plane::objects::retry_until_webhooks_answer(send).await {
            Ok(answer) => Ok(Response::Done(answer)),
            Err(error) => match error.downcast_ref::<kube::core::Status>() {
                Some(status) if status.code == 409 => Ok(Response::Conflict),
                Some(status) if status.code < 500 => Ok(Response::Refused(status.message.clone())),
                _ => Err(error.context(format!("cannot {method} {id}"))),
            },
        }
    }
}
