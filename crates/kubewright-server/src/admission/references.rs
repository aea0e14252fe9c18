//! Refuses a reference that its writer may not use. It does what the admission policy does, for installs that can have none.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use json_patch::Patch;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::Api;
use kubewright_internal::json::{entries, items};
use kubewright_internal::references::{
    BYPASS, Lent, MOST_NAMES, NAME_REFUSED, PODS_REFUSED, PathStep, Reference, References, Referent, Spelling,
    TOO_MANY, bypass_group,
};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::client::LateClient;
use super::denial::Denial;
use super::hook::Hook;
use super::review::Request;

pub(crate) struct ReferenceCheck {
    pub(crate) kind: References,
    pub(crate) domain: String,
    pub(crate) client: LateClient,
}

/// An object that a field names.
#[derive(PartialEq)]
struct NamedObject<'a> {
    reference: &'a Reference,
    kind: Lent,
    namespace: &'a str,
    name: &'a str,
    key: &'a str,
}

impl Hook for ReferenceCheck {
    fn call<'a>(&'a self, object: &'a RawValue, request: &'a Arc<Request>) -> BoxFuture<'a, Result<Patch, Denial>> {
        Box::pin(async move {
            self.check(&serde_json::from_str(object.get())?, request).await?;
            Ok(Patch::default())
        })
    }
}

impl ReferenceCheck {
    async fn check(&self, object: &Value, request: &Request) -> Result<(), Denial> {
        let (fields, old) = (&self.kind.fields, request.old::<Value>().unwrap_or_default());
        let home = request.namespace.as_deref().unwrap_or_default();
        let pods = fields.iter().find(|it| changes_pods(it, object, &old));
        let before = names_in(fields, &old, home);
        let mut added = names_in(fields, object, home);
        added.retain(|named| !before.contains(named));
        if pods.is_none() && added.is_empty() {
            return Ok(());
        }
        let may = |attributes| self.is_allowed(request, attributes);
        let (group, resource) = (bypass_group(&self.domain), self.kind.resource());
        if may(json!({"verb": BYPASS, "group": group, "resource": resource, "namespace": home})).await? {
            return Ok(());
        }
        if let Some(reference) = pods
            && !may(json!({"verb": "create", "resource": "pods", "namespace": home})).await?
        {
            return Err(Denial::new(reference.field() + PODS_REFUSED));
        }
        let mut may_use_all = HashMap::new();
        for kind in Lent::ALL {
            let all = json!({"verb": kind.verb(), "resource": kind.resource(), "namespace": home});
            let is_named = added.iter().any(|named| named.kind == kind);
            may_use_all.insert(kind.resource(), is_named && may(all).await?);
        }
        added.retain(|named| !(may_use_all[named.kind.resource()] && ["", named.namespace].contains(&home)));
        if added.len() > MOST_NAMES {
            return Err(Denial::new(TOO_MANY));
        }
        for named in added {
            let NamedObject { kind, name, .. } = named;
            let verb = kind.verb();
            let one = json!({"verb": verb, "resource": kind.resource(), "namespace": named.namespace, "name": name});
            if !may(one).await? {
                let field = named.reference.field();
                return Err(Denial::new(format!(
                    "{field} names the {kind:?} {name}{NAME_REFUSED}{verb} it"
                )));
            }
        }
        Ok(())
    }

    async fn is_allowed(&self, request: &Request, attributes: Value) -> Result<bool, Denial> {
        let user = &request.user_info;
        let spec = json!({
            "user": user.username, "uid": user.uid, "groups": user.groups, "extra": user.extra, "resourceAttributes": attributes,
        });
        let review: SubjectAccessReview = serde_json::from_value(json!({"spec": spec}))?;
        let api = Api::all(self.client.clone().await);
        let answer = api.create(&Default::default(), &review).await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }
}

fn changes_pods(reference: &Reference, new: &Value, old: &Value) -> bool {
    let before = values_at(old, &reference.path);
    let is_new = |part: &&Value| entries(part).next().is_some() && !before.contains(part);
    reference.to == Referent::Pods && values_at(new, &reference.path).iter().any(is_new)
}

fn names_in<'a>(references: &'a [Reference], object: &'a Value, home: &'a str) -> Vec<NamedObject<'a>> {
    let mut all = Vec::new();
    for reference in references {
        let Referent::Object(kind, spelling) = reference.to else {
            continue;
        };
        for value in values_at(object, &reference.path) {
            let field = |name: &str| value[name].as_str().unwrap_or_default();
            let text = value.as_str().unwrap_or_default();
            let ((namespace, name), key) = match spelling {
                Spelling::Text => (text.split_once('/').unwrap_or((home, text)), ""),
                Spelling::NameAndNamespace if !field("namespace").is_empty() => {
                    ((field("namespace"), field("name")), "")
                }
                Spelling::NameAndNamespace => ((home, field("name")), ""),
                Spelling::NameAndKey => ((home, field("name")), field("key")),
            };
            all.extend((!name.is_empty()).then_some(NamedObject {
                reference,
                kind,
                namespace,
                name,
                key,
            }));
        }
    }
    all
}

fn values_at<'a>(value: &'a Value, path: &[PathStep]) -> Vec<&'a Value> {
    let Some((step, rest)) = path.split_first() else {
        return vec![value];
    };
    let inside: Vec<&Value> = match step {
        PathStep::Field(name) => value.get(name).into_iter().collect(),
        PathStep::Items => items(value).collect(),
        PathStep::MapValues => entries(value).map(|(_, inner)| inner).collect(),
        PathStep::Variant { tag, name } => Vec::from_iter((value[tag] == *name).then_some(value)),
    };
    inside.into_iter().flat_map(|inner| values_at(inner, rest)).collect()
}
