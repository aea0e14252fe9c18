//! Other clusters, and ServiceAccounts to act as.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use kubewright_api::Grant;
use kubewright_internal::description::RemoteRules;

use super::{DeclaredSite, Setup};
use crate::author::Reconciler;
use crate::author::handles::Site;
use crate::cluster::sites::{Pool, SiteController, SitePlan};
use crate::model::{KindInfo, SiteName};
use crate::pass::sites::RecordedLocations;
use crate::pass::state::SiteConfig;
use crate::store::{Coverage, Source, WatchRole};

/// # Other clusters and accounts
impl<R: Reconciler> Setup<R> {
    /// Another cluster, which each Target names by a Secret with a kubeconfig. `cargo xtask manifests` writes the RBAC
    /// for that side to `deploy/remote/<name>.yaml`. The name is stored on Targets and children.
    ///
    /// No server is dialled until `--remote-server` lists it.
    pub fn remote_cluster(&mut self, name: &str) -> Site {
        let secrets = Source {
            metadata_only: true,
            coverage: self.targets.coverage.clone(),
            ..Source::new(KindInfo::of::<Secret>())
        };
        let secrets = self.watch(secrets, WatchRole::Readable, &["get"]);
        // The uid of this namespace tells one cluster from another, at home and there.
        let landmark = Grant::of::<Namespace>(["get"]).named(["kube-system"]).cluster_wide();
        self.declarations.grants.push(landmark.clone());
        let site = self.add_site(name, Some(secrets));
        self.at(&site, |setup| {
            setup.grant(landmark);
        });
        site
    }

    /// This cluster, with the rights of a ServiceAccount that each Target names. The operator gets the right to
    /// impersonate those, and none for the handles at this site. The name is stored on Targets and children.
    pub fn service_account(&mut self, name: &str) -> Site {
        let accounts = Source {
            coverage: self.targets.coverage.clone(),
            ..Source::new(KindInfo::of::<ServiceAccount>())
        };
        self.declarations.grant(&accounts, "", &["impersonate"]);
        self.add_site(name, None)
    }

    /// Runs `declare`, whose `Owned`, `Watched`, `Manifests` and `Direct` handles and grants are then for `site`.
    pub fn at<H>(&mut self, site: &Site, declare: impl FnOnce(&mut Self) -> H) -> H {
        let place = self.sites.iter().position(|declared| declared.name == site.0);
        if place.is_none() {
            self.problem(format!("{} is another controller's; declare it in this one", site.0));
        }
        let outer = std::mem::replace(&mut self.current_site, place);
        let handles = declare(self);
        self.current_site = outer;
        handles
    }

    /// How long a site may be out of reach, after a Target's deletion or its move to another cluster, before its
    /// children there are given up with a Warning Event. By default they are waited for, until the Target's namespace
    /// is deleted or a person gives them up.
    pub fn abandon_site_after(&mut self, site: &Site, after: Duration) -> &mut Self {
        self.at(site, |setup| {
            if let Some(site) = setup.site() {
                site.patience = Some(after);
            }
        });
        self
    }

    fn add_site(&mut self, name: &str, secrets: Option<Arc<Source>>) -> Site {
        self.declarations.check_name("site", name);
        self.require_home("a site");
        if self.sites.iter().any(|site| *site.name.name == *name) {
            self.problem(format!("two sites are named `{name}`; rename one"));
        }
        let name = SiteName {
            name: name.into(),
            is_remote: secrets.is_some(),
        };
        self.sites.push(DeclaredSite {
            name: name.clone(),
            plan: SitePlan::default(),
            children: Vec::new(),
            secrets,
            patience: None,
        });
        // A namespace that is being deleted is not held up for ever.
        self.declarations.grants.push(Grant::of::<Namespace>(["get"]));
        self.record_locations();
        Site(name)
    }

    /// Has each Target note where it has children.
    pub(super) fn record_locations(&mut self) {
        if !self.origin.is_cluster() {
            self.problem("a site, or `discover`, needs Targets that are in the cluster, as it is recorded on them");
        }
        self.keeps_notes = true;
        self.locations = Some(Box::new(RecordedLocations));
    }

    /// The one that handles are now being declared at.
    pub(super) fn site(&mut self) -> Option<&mut DeclaredSite> {
        self.sites.get_mut(self.current_site?)
    }

    pub(super) fn site_name(&self) -> Option<SiteName> {
        Some(self.sites.get(self.current_site?)?.name.clone())
    }

    /// `kind`, wherever handles are now being declared.
    pub(super) fn here(&self, kind: KindInfo) -> KindInfo {
        kind.at(self.site_name())
    }

    /// Where children are watched that stay in their Target's namespace.
    pub(super) fn coverage_of_targets(&self) -> Coverage {
        match self.current_site {
            Some(_) => Coverage::OperatorNamespaces,
            None => self.targets.coverage.clone(),
        }
    }

    pub(super) fn require_home(&mut self, what: &str) {
        if self.current_site.is_some() {
            self.problem(format!("{what} cannot be declared at a site; move it out of `at`"));
        }
    }

    pub(super) fn finish_sites(&mut self) {
        for site in std::mem::take(&mut self.sites) {
            if site.name.is_remote {
                self.declarations.remote_rules.push(RemoteRules {
                    site: site.name.name.to_string(),
                    rules: site.plan.rules.clone(),
                });
            }
            let site_controller = SiteController {
                controller: self.id,
                waker: self.wakeups.queue.clone(),
            };
            self.handles.sites.push(SiteConfig {
                pool: Arc::new(Pool::new(site.name, site.plan, site_controller)),
                children: site.children,
                secrets: site.secrets,
                patience: site.patience,
                last_credentials: Default::default(),
                home: Default::default(),
            });
        }
    }
}
