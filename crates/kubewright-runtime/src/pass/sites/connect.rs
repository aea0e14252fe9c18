//! Connects a pass to a site, or says at once why that cannot be done now.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kubewright_internal::description::{is_dns_label, is_dns_subdomain};

use super::abandon;
use super::current::{not_yet, require_current, wait_if_on_demand};
use super::guards::hold_connection;
use super::record::Record;
use crate::cluster::sites::{Credentials, Pool, SiteCluster};
use crate::model::{ApiError, Error, ErrorClass, Key, KindInfo, Result, SiteName};
use crate::pass::state::{ConnectedSite, Discovery, PassContext, SiteConfig};
use crate::transport::LinkState;

/// The keys that Cluster API, Flux, Crossplane and vcluster use.
const KEYS: [&str; 4] = ["kubeconfig", "value", "value.yaml", "config"];

/// `via` names the kubeconfig's Secret, or the ServiceAccount.
pub(crate) async fn connect(pass: &PassContext, name: &SiteName, via: &str) -> Result<()> {
    // If the author's code went on without the site, the children there would look undeclared.
    try_to_connect(pass, name, via)
        .await
        .inspect_err(|_| pass.ledger.stop_pruning())
}

async fn try_to_connect(pass: &PassContext, name: &SiteName, via: &str) -> Result<()> {
    let misuse = |problem: &str| Err(ApiError::new(ErrorClass::Misuse, format!("{name} {problem}")).into());
    let Some(site) = pass.definition().handles.sites.iter().find(|it| it.pool.name == *name) else {
        return misuse("is another controller's; take it from this one's setup");
    };
    match pass.connected_site(Some(name)) {
        Some(connected_site) if connected_site.via == via => return Ok(()),
        Some(_) => return misuse("is connected twice in one pass; declare a site for each"),
        None => {}
    }
    let reached = match reach(pass, site, via).await {
        Err(error) if pass.target.terminating && error.is_lasting() => {
            if abandon::is_due(pass, site, None).await? {
                pass.sites.has_given_up.store(true, Ordering::Relaxed);
            }
            return Err(error.reworded(|text| format!("{text}. {}", abandon::advice(pass, site))));
        }
        reached => reached?,
    };
    let mut record = Record::of(pass)?;
    let discovers = |it: &Discovery| it.site.as_ref() == Some(name);
    if !site.children.is_empty() || pass.definition().handles.discoveries.iter().any(discovers) {
        if name.is_remote && record.home.is_none() {
            record.home = Some(site.home.get_or_try_init(|| home_id(pass)).await?.clone());
        }
        record.arrive(&name.name, &reached.id, via, pass.cluster().environment.clock.now());
    }
    record.store(pass).await?;
    enter(pass, site, reached, via, record.home.as_deref());
    Ok(())
}

/// Makes the site's handles lead to `reached` for the rest of this pass.
pub(crate) fn enter(pass: &PassContext, site: &SiteConfig, reached: SiteCluster, via: &str, home: Option<&str>) {
    let name = &site.pool.name;
    let origin = if name.is_remote {
        home.unwrap_or_default()
    } else {
        "account"
    };
    let mut connected = pass.definition().handles.sites.iter().zip(&pass.sites.connected);
    if let Some((_, connected_site)) = connected.find(|(other, _)| other.pool.name == *name) {
        connected_site.get_or_init(|| ConnectedSite {
            cluster: reached.cluster,
            id: reached.id,
            origin: format!("{origin}/{}", name.name),
            via: via.to_owned(),
        });
    }
}

async fn home_id(pass: &PassContext) -> Result<String, ApiError> {
    let kind = KindInfo::of::<Namespace>();
    let key = Key::new(None, "kube-system");
    let found = pass.cluster().fetch(&kind, &key).await?;
    // Only the harness has no such namespace.
    Ok(found.map(|namespace| namespace.uid.to_string()).unwrap_or_default())
}

/// Succeeds if the site answers and its caches are current. It sends nothing there.
pub(crate) async fn reach(pass: &PassContext, site: &SiteConfig, via: &str) -> Result<SiteCluster> {
    let credentials = match credentials(pass, site, via).await {
        Err(error) if pass.target.terminating && error.is_lasting() => {
            site.last_credentials.recall(&pass.target, via).ok_or(error)?
        }
        read => read?,
    };
    site.last_credentials
        .remember(&pass.controller.targets, &pass.target, via, &credentials);
    let guard = hold_connection(pass, site, via, credentials);
    let check = || {
        guard.start_waiting();
        let reached = match guard.connection.look() {
            (LinkState::Up, Some(reached)) => reached,
            (LinkState::Down(why), _) => return Err(Error::waiting("ClusterUnreachable", why)),
            _ => return Err(not_yet(format!("{} is being reached", site.pool.name))),
        };
        for source in site.pool.sources() {
            require_current(pass, reached.cluster.caches.get(source)?)?;
        }
        guard.stop_waiting();
        Ok(reached)
    };
    wait_if_on_demand(pass, check).await
}

async fn credentials(pass: &PassContext, site: &SiteConfig, via: &str) -> Result<Credentials> {
    let key = locate(pass.key(), via).map_err(|problem| Error::terminal(problem).reason("Misconfigured"))?;
    if pass.cluster().is_on_demand() && !pass.cluster().is_dry_run() {
        return Ok(Credentials::Simulated);
    }
    let Some(secrets) = &site.secrets else {
        let namespace = key.namespace().unwrap_or_default();
        let user = format!("system:serviceaccount:{namespace}:{}", key.name());
        return Ok(Credentials::Impersonating(user));
    };
    let Some(secret) = pass.fetch(secrets, &key).await? else {
        return Err(Error::waiting("NoKubeconfig", format!("there is no Secret {key}")));
    };
    // The author's code does not get it, and messages name its server. So only its credentials are masked, as they are read.
    let data = secret.part::<Secret>().and_then(|it| it.data).unwrap_or_default();
    let read = kubeconfig_in(&data).and_then(|bytes| Pool::credentials(pass.cluster(), bytes));
    read.map_err(|problem| {
        Error::terminal(format!("the kubeconfig in the Secret {key} {problem}")).reason("KubeconfigRefused")
    })
}

/// A Target can name only what is in its own namespace. One that has none writes `namespace/name`.
fn locate(target: &Key, via: &str) -> Result<Key, String> {
    let (namespace, name, form) = match target.namespace() {
        Some(namespace) => (namespace, via, "the name of one in this object's own namespace"),
        None => {
            let (namespace, name) = via.split_once('/').unwrap_or_default();
            (namespace, name, "NAMESPACE/NAME")
        }
    };
    if !is_dns_label(namespace) || !is_dns_subdomain(name) {
        return Err(format!("{via:?} names no Secret or ServiceAccount; write {form}"));
    }
    Ok(Key::new(Some(namespace), name))
}

fn kubeconfig_in(data: &BTreeMap<String, ByteString>) -> Result<&[u8], String> {
    match (KEYS.iter().find_map(|key| data.get(*key)), data.first_key_value()) {
        (Some(found), _) => Ok(&found.0),
        (None, Some((_, only))) if data.len() == 1 => Ok(&only.0),
        _ => Err("cannot be found; put it under the key `kubeconfig`".to_owned()),
    }
}
