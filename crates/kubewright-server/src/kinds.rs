//! The versions of an operator's own kinds, and the references that each has.

use std::sync::Arc;

use kube::core::ApiResource;
use kubewright_internal::references::{Reference, References};

use crate::HookOptions;
use crate::admission::client::LateClient;
use crate::admission::references::ReferenceCheck;
use crate::admission::{Endpoint, HookEntry};

#[derive(Clone, Default)]
pub(crate) struct OwnKinds(Vec<OwnKind>);

#[derive(Clone)]
struct OwnKind {
    kind: ApiResource,
    is_namespaced: bool,
    is_hub: bool,
    /// It makes the type's schema, so it is called only when that is needed.
    fields: fn() -> Vec<Reference>,
}

impl OwnKinds {
    pub(crate) fn add(&mut self, kind: ApiResource, is_namespaced: bool, is_hub: bool, fields: fn() -> Vec<Reference>) {
        self.0.push(OwnKind {
            kind,
            is_namespaced,
            is_hub,
            fields,
        });
    }

    pub(crate) fn references(&self) -> Vec<References> {
        self.with_references().into_iter().map(|(_, it)| it).collect()
    }

    /// The webhooks that check the references. They are called only where there is no admission policy for that.
    pub(crate) fn endpoints(&self, domain: &str, client: &LateClient) -> Vec<Endpoint> {
        let endpoint = |(kind, references): (&ApiResource, References)| {
            let options = HookOptions::default();
            Endpoint {
                mutating: false,
                path: references.webhook_path(),
                kind: kind.clone(),
                is_namespaced: references.is_namespaced,
                delivery: options.delivery,
                client: None,
                hooks: vec![HookEntry {
                    operations: options.operations,
                    allows_scale: true,
                    hook: Arc::new(ReferenceCheck {
                        kind: references,
                        domain: domain.to_owned(),
                        client: client.clone(),
                    }),
                }],
            }
        };
        self.with_references().into_iter().map(endpoint).collect()
    }

    /// A version with just the references of its hub is left out, as the hub's check covers it.
    fn with_references(&self) -> Vec<(&ApiResource, References)> {
        let all = Vec::from_iter(self.0.iter().map(|it| References {
            group: it.kind.group.clone(),
            version: it.kind.version.clone(),
            plural: it.kind.plural.clone(),
            is_namespaced: it.is_namespaced,
            is_hub: it.is_hub,
            fields: (it.fields)(),
        }));
        let is_covered = |it: &References| {
            let covers = |hub: &References| hub.is_hub && hub.resource() == it.resource() && hub.fields == it.fields;
            !it.is_hub && all.iter().any(covers)
        };
        let kinds = self.0.iter().map(|it| &it.kind).zip(all.iter().cloned());
        kinds
            .filter(|(_, it)| !it.fields.is_empty() && !is_covered(it))
            .collect()
    }
}
