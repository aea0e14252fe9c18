//! Everything that an author has registered with an `Operator`.

use std::ffi::OsString;

use axum::Router;
use futures::future::BoxFuture;
use kubewright_internal::description::{self, Description};
use kubewright_runtime::{LeaderElection, Runtime};
use kubewright_server::Webhooks;
use kubewright_server::internal::{Authorizer, Health, ManagedCertificate, complete_description, describe_webhooks};
use prometheus_client::registry::Registry;

use crate::cli::{self, AuthorFlags, Flags, Variables};
use crate::crds::{self, Registration};
use crate::error::OperatorError;
use crate::{connect, routes};

/// A task of the author's, and its name.
type Task = (String, BoxFuture<'static, kubewright_runtime::Result<()>>);

pub(crate) struct Parts {
    pub(crate) name: String,
    pub(crate) domain: String,
    pub(crate) crds: Vec<Registration>,
    pub(crate) flags: Vec<AuthorFlags>,
    pub(crate) runtime: Runtime,
    pub(crate) webhooks: Webhooks,
    pub(crate) health: Health,
    pub(crate) registry: Registry,
    pub(crate) routes: Router,
    pub(crate) tasks: Vec<Task>,
    pub(crate) leader_tasks: Vec<Task>,
}

impl Parts {
    pub(crate) fn new(name: &str, domain: &str) -> Self {
        let mut runtime = Runtime::new(name, domain);
        kubewright_runtime::internal::dial_with(&mut runtime, connect::to_remote_cluster);
        Self {
            name: name.to_owned(),
            domain: domain.to_owned(),
            crds: Vec::new(),
            flags: Vec::new(),
            runtime,
            webhooks: Webhooks::default(),
            health: Health::default(),
            registry: Registry::default(),
            routes: Router::new(),
            tasks: Vec::new(),
            leader_tasks: Vec::new(),
        }
    }

    /// Reads flags that a program gives, with no regard to the environment. The author's own get their values too.
    pub(crate) fn read_flags(&mut self, flags: impl IntoIterator<Item = OsString>) -> Result<Flags, OperatorError> {
        cli::read(&self.name, &mut self.flags, flags, Variables::Ignored).map_err(OperatorError::new)
    }

    /// Checks the registrations, and returns what the manifests are derived from.
    pub(crate) fn describe(&self) -> Result<Description, OperatorError> {
        drop(routes::all(
            Registry::default(),
            self.runtime.monitor(),
            self.routes.clone(),
        )?);
        let description = Description {
            crds: crds::assemble(&self.crds).map_err(OperatorError::new)?,
            crd_texts: crds::texts(&self.crds),
            ..self.outline()?
        };
        Ok(complete_description(&self.webhooks, description))
    }

    /// The description without the CRDs' schemas, which take time and memory to make.
    pub(crate) fn outline(&self) -> Result<Description, OperatorError> {
        self.runtime.check().map_err(OperatorError::new)?;
        // The generated Deployment turns on leader election, secure metrics and webhooks.
        let grants = [self.runtime.grants(), &[LeaderElection::grant()], &Authorizer::grants()].concat();
        let mut description = Description {
            format: description::FORMAT,
            name: self.name.clone(),
            domain: self.domain.clone(),
            crds: crds::outlines(&self.crds),
            crd_texts: Default::default(),
            rules: grants.into_iter().map(Into::into).collect(),
            certificate_rules: Vec::new(),
            references: Vec::new(),
            finalizers: kubewright_runtime::internal::finalizers(&self.runtime),
            remote_rules: kubewright_runtime::internal::remote_rules(&self.runtime),
            controllers: kubewright_runtime::internal::controllers(&self.runtime),
            shipped_kinds: kubewright_runtime::internal::shipped_kinds(&self.runtime),
            webhooks: describe_webhooks(&self.webhooks).map_err(OperatorError::new)?,
        };
        if description.serves_webhooks() {
            let grants = ManagedCertificate::new(&description).grants();
            description.certificate_rules = grants.into_iter().map(Into::into).collect();
        }
        Ok(description)
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::get;

    use super::*;

    #[test]
    fn a_route_with_one_of_our_paths_and_methods_is_refused_when_the_manifests_are_made() {
        let theirs = async || "theirs";
        let nested = Router::new().nest("/debug", Router::new().route("/explain", get(theirs)));
        for routes in [Router::new().route("/metrics", get(theirs)), nested] {
            let parts = Parts {
                routes,
                ..Parts::new("op", "a.b")
            };
            let error = parts.describe().unwrap_err().to_string();
            assert!(error.contains("give your route another path"), "{error}");
        }
    }
}
