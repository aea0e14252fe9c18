//! The part of the cluster in which one history after another is played.

use anyhow::Context;
use http::Method;
use kube::core::{ApiResource, DynamicObject};
use kube::{Client, Resource};
use serde_json::Value;

use super::id::{Id, NEIGHBOUR};
use crate::{Cluster, Result};

#[derive(Clone)]
pub(super) struct Kind {
    /// What histories call it: the kind, followed by its group if an earlier kind has the same name.
    pub(super) name: String,
    pub(super) api: ApiResource,
    pub(super) namespaced: bool,
}

#[derive(Clone)]
pub(super) struct Site {
    pub(super) client: Client,
    pub(super) home: String,
    pub(super) neighbour: String,
    /// The kinds that are observed. No two have the same name.
    pub(super) kinds: Vec<Kind>,
    /// Whether it is the whole cluster, and not only its two namespaces.
    pub(super) is_everywhere: bool,
}

/// What histories call a kind, in any of its versions.
pub(super) fn name_of<'a>(kinds: &'a [Kind], api: &ApiResource) -> &'a str {
    let is_it = |known: &&Kind| known.api.kind == api.kind && known.api.group == api.group;
    kinds.iter().find(is_it).map_or("", |known| &known.name)
}

/// What the API server said to a request.
pub(super) enum Answer {
    Done(Value),
    Conflict,
    /// The object is absent, or the request is invalid or denied.
    Refused(String),
}

impl Site {
    pub(super) async fn new(cluster: &Cluster, kinds: &[Kind], is_everywhere: bool) -> Result<Self> {
        Ok(Self {
            client: cluster.client(),
            home: cluster.sandbox().await?.name().to_owned(),
            neighbour: cluster.sandbox().await?.name().to_owned(),
            kinds: kinds.to_vec(),
            is_everywhere,
        })
    }

    pub(super) fn id(&self, kind: &ApiResource, namespace: Option<&str>, name: &str) -> Id {
        let namespace = match namespace {
            Some(namespace) if namespace == self.neighbour => Some(NEIGHBOUR),
            namespace => namespace.filter(|namespace| *namespace != self.home),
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
        let is_it = |kind: &&Kind| kind.api.group == group && rest.last() == Some(&kind.api.plural.as_str());
        let kind = self.kinds.iter().find(is_it)?;
        let namespace = rest.get(1).copied();
        self.observes(namespace).then(|| self.id(&kind.api, namespace, name))
    }

    pub(super) fn observes(&self, namespace: Option<&str>) -> bool {
        self.is_everywhere || namespace.is_none_or(|namespace| namespace == self.home || namespace == self.neighbour)
    }

    pub(super) fn kind(&self, name: &str) -> Result<&Kind> {
        let found = self.kinds.iter().find(|kind| kind.name == name);
        found
            .with_context(|| format!("the kind {name} is not observed; it needs a handle that watches it, or a sample"))
    }

    pub(super) fn namespace(&self, id: &Id) -> Result<Option<String>> {
        let namespace = match id.namespace() {
            None => &self.home,
            Some(NEIGHBOUR) => &self.neighbour,
            Some(other) => other,
        };
        Ok(self.kind(id.kind_name())?.namespaced.then(|| namespace.to_owned()))
    }

    /// Whether the object is in one of the site's own two namespaces.
    pub(super) fn houses(&self, id: &Id) -> bool {
        let namespace = self.namespace(id).ok().flatten();
        namespace.is_some_and(|namespace| namespace == self.home || namespace == self.neighbour)
    }

    /// `rest` follows the object's path, or for a `POST` its collection's. A `PATCH` is a JSON merge patch.
    pub(super) async fn send(&self, method: Method, id: &Id, rest: &str, body: &Value) -> Result<Answer> {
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
        match crate::objects::past_webhook_start(send).await {
            Ok(answer) => Ok(Answer::Done(answer)),
            Err(error) => match error.downcast_ref::<kube::core::Status>() {
                Some(status) if status.code == 409 => Ok(Answer::Conflict),
                Some(status) if status.code < 500 => Ok(Answer::Refused(status.message.clone())),
                _ => Err(error.context(format!("cannot {method} {id}"))),
            },
        }
    }
}
