//! What all resources of one sort share.

use std::marker::PhantomData;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Resource, ResourceExt};
use kubewright_internal::outside::NOTE_PREFIX;
use kubewright_runtime::internal::SetupExtensions;
use kubewright_runtime::{Direct, Error, Kind, Notes, Pass, Reconciler, Result, Setup};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::accounts::Accounts;
use crate::decide::fights::Fights;
use crate::decide::wishes::{self, Policy};
use crate::digest;
use crate::provider::Provider;

pub(super) struct Sort<C, Spec> {
    pub(super) name: String,
    pub(super) accounts: Accounts<C>,
    pub(super) allows_adoption: bool,
    pub(super) notes: Notes,
    pub(super) fights: Mutex<Fights>,
    pub(super) domain: String,
    operator: String,
    /// The Targets' plural and group, which is also the name of their CRD.
    resource: String,
    cluster: OnceCell<String>,
    namespaces: Direct<Namespace>,
    crds: Direct<CustomResourceDefinition>,
    spec: PhantomData<fn(Spec)>,
}

impl<C: Provider<Spec>, Spec> Sort<C, Spec> {
    pub(super) fn new<R: Reconciler<Target: Kind>>(
        setup: &mut Setup<R>,
        name: &str,
        accounts: Accounts<C>,
        allows_adoption: bool,
    ) -> Self {
        let (operator, domain) = setup.operator();
        let resource = format!("{}.{}", R::Target::plural(&()), R::Target::group(&()));
        Self {
            name: name.to_owned(),
            accounts,
            allows_adoption,
            domain: domain.to_owned(),
            operator: operator.to_owned(),
            resource: resource.trim_end_matches('.').to_owned(),
            notes: setup.notes(),
            fights: Mutex::default(),
            cluster: OnceCell::new(),
            namespaces: setup.direct(["get"]),
            crds: setup.direct(["get"]),
            spec: PhantomData,
        }
    }

    pub(super) fn note_prefix(&self) -> String {
        // A note's name has room for 58 characters.
        match self.name.len() {
            ..=28 => format!("{NOTE_PREFIX}{}.", self.name),
            _ => format!("{NOTE_PREFIX}{}.", digest::short(&self.name)),
        }
    }

    pub(super) fn note_of(&self, child: &str) -> String {
        format!("{}{}", self.note_prefix(), digest::short(child))
    }

    pub(super) fn policy<T>(&self, pass: &Pass<T>) -> Result<Policy> {
        let annotations = pass.metadata().annotations.unwrap_or_default();
        wishes::policy(&annotations, &self.domain, C::HOLDS_DATA).map_err(|why| Error::terminal(why).reason("Invalid"))
    }

    pub(super) fn mark<T>(&self, pass: &Pass<T>, child: &str, cluster: &str) -> String {
        let Self {
            operator,
            resource,
            name,
            ..
        } = self;
        let (namespace, target) = (pass.key().namespace().unwrap_or_default(), pass.key().name());
        format!("{operator}/{namespace}/{resource}/{target}/{name}/{child}@{cluster}")
    }

    /// A restore of objects does not bring along the uid of `kube-system`, so that tells a cluster from a copy of it.
    pub(super) async fn cluster<T>(&self, pass: &Pass<T>) -> Result<&str> {
        let read = async || {
            let namespace = self.namespaces.all(pass).get_metadata("kube-system").await?;
            Result::<_>::Ok(digest::short(namespace.uid().unwrap_or_default()))
        };
        Ok(self.cluster.get_or_try_init(read).await?)
    }

    /// No cache can be trusted with this, as the Targets go within moments of it.
    pub(super) async fn is_losing_its_crd<T>(&self, pass: &Pass<T>) -> Result<bool> {
        let crd = self.crds.all(pass).get_metadata_opt(&self.resource).await?;
        Ok(crd.is_some_and(|crd| crd.meta().deletion_timestamp.is_some()))
    }

    /// What a person runs to set an annotation of the Target, or with a `-` after its name, to remove it.
    pub(super) fn annotate_command<T>(&self, pass: &Pass<T>, change: &str) -> String {
        let namespace = pass.key().namespace().map(|it| format!(" -n {it}")).unwrap_or_default();
        let change = change.replace('\'', r"'\''");
        format!(
            "kubectl annotate --overwrite{namespace} {} {} '{change}'",
            self.resource,
            pass.key().name()
        )
    }
}
