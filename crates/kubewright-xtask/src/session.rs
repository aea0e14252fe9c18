//! A user's cluster. It is reached without kubectl, which works only with servers within one release of its own.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::header::{CONTENT_TYPE, WARNING};
use kube::api::{DeleteParams, DynamicObject, ListParams, Patch, PatchParams};
use kube::config::Kubeconfig;
use kube::core::{ApiResource, GroupVersionKind, TypeMeta};
use kube::discovery::{self, ApiCapabilities, Scope};
use kube::{Api, Client};
use kubewright_install::protection;
use kubewright_internal::json::entries;
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) const MANAGER: &str = "kubewright-deploy";
const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(crate) struct Destination {
    /// The kubeconfig context to act on. The default is the current one
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig. The default is KUBECONFIG, or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Destination {
    pub(crate) fn at(kubeconfig: &Path) -> Self {
        Self {
            context: None,
            kubeconfig: Some(kubeconfig.to_owned()),
        }
    }

    /// Has one of the operator's commands act on the same cluster.
    pub(crate) fn pass_to(&self, command: &mut std::process::Command) {
        command.envs(self.kubeconfig.as_ref().map(|path| ("KUBECONFIG", path)));
        command.args(self.context.as_ref().map(|name| format!("--context={name}")));
    }
}

/// How long to wait for one step. Zero is for ever.
#[derive(Clone, Copy)]
pub(crate) struct Timeout(pub(crate) Duration);

impl std::str::FromStr for Timeout {
    type Err = humantime::DurationError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        humantime::parse_duration(text).map(Self)
    }
}

impl Timeout {
    /// `lacking` says what is still waited for, until it has nothing to say.
    pub(crate) async fn wait(self, lacking: impl AsyncFn() -> Result<Option<String>>) -> Result<()> {
        let started = Instant::now();
        while let Some(what) = lacking().await? {
            ensure!(
                self.0.is_zero() || started.elapsed() < self.0,
                "{what} after {}",
                humantime::format_duration(self.0)
            );
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }
}

/// Objects are named by values with an `apiVersion`, a `kind` and `metadata`.
pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) context: String,
    /// Whether the command line named the context, and did not just take the current one.
    pub(crate) is_named: bool,
    pub(crate) server: String,
}

pub(crate) fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// As in `Deployment my-operator`.
pub(crate) fn title(object: &Value) -> String {
    format!("{} {}", object["kind"].as_str().unwrap_or_default(), name_of(object))
}

pub(crate) fn reference(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

impl Session {
    pub(crate) async fn open(Destination { context, kubeconfig }: &Destination) -> Result<Self> {
        let opened = kubewright::internal::client_for(kubeconfig.clone(), context.clone()).await;
        let (client, host) =
            opened.map_err(|why| anyhow!(why).context("choose a cluster with --context or --kubeconfig"))?;
        let file = || kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from);
        let is_named = context.is_some();
        let context = context.clone().or_else(|| file().ok()?.current_context);
        Ok(Self {
            client,
            context: context.unwrap_or_default(),
            is_named,
            server: format!("https://{host}"),
        })
    }

    fn api(&self, (kind, traits): &(ApiResource, ApiCapabilities), namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace.filter(|_| traits.scope == Scope::Namespaced) {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, kind),
            None => Api::all_with(self.client.clone(), kind),
        }
    }

    /// `None` if the cluster does not serve the object's kind.
    async fn api_of(&self, object: &Value) -> Result<Option<Api<DynamicObject>>> {
        let kind = GroupVersionKind::try_from(TypeMeta::deserialize(object)?)?;
        let namespace = object["metadata"]["namespace"].as_str();
        match discovery::pinned_kind(&self.client, &kind).await {
            Ok(found) => Ok(Some(
                self.api(&found, namespace.or(Some(self.client.default_namespace()))),
            )),
            Err(kube::Error::Discovery(_)) => Ok(None),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot ask {} about {}", self.server, kind.kind)),
        }
    }

    pub(crate) async fn serves(&self, object: &Value) -> Result<bool> {
        Ok(self.api_of(object).await?.is_some())
    }

    /// Null if it is absent.
    pub(crate) async fn get(&self, object: &Value) -> Result<Value> {
        let Some(api) = self.api_of(object).await? else {
            return Ok(Value::Null);
        };
        let found = api.get_opt(name_of(object)).await;
        Ok(json!(
            found.with_context(|| format!("cannot read the {}", title(object)))?
        ))
    }

    /// The objects of a resource such as `deployments.apps`, in one namespace or all. It has none if it is not served.
    pub(crate) async fn list(&self, resource: &str, namespace: Option<&str>, labels: &str) -> Result<Vec<Value>> {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        let kinds = match discovery::group(&self.client, group).await {
            Err(kube::Error::Discovery(_)) => Vec::new(),
            found => found?.resources_by_stability(),
        };
        let Some(found) = kinds.into_iter().find(|(kind, _)| kind.plural == plural) else {
            return Ok(Vec::new());
        };
        let listed = self
            .api(&found, namespace)
            .list(&ListParams::default().labels(labels))
            .await;
        let with_kind = |mut object: DynamicObject| {
            object.types = Some(TypeMeta {
                api_version: found.0.api_version.clone(),
                kind: found.0.kind.clone(),
            });
            json!(object)
        };
        Ok(listed
            .with_context(|| format!("cannot list {resource}"))?
            .into_iter()
            .map(with_kind)
            .collect())
    }

    /// `text` is the object in YAML or JSON, which the server reads just as kubectl would.
    pub(crate) async fn apply(&self, object: &Value, text: &str) -> Result<()> {
        self.send_apply(object, text, "").await.map(drop)
    }

    /// What the server would store.
    pub(crate) async fn apply_as_dry_run(&self, object: &Value, text: &str) -> Result<Value> {
        self.send_apply(object, text, "&dryRun=All").await
    }

    async fn send_apply(&self, object: &Value, text: &str, options: &str) -> Result<Value> {
        let title = title(object);
        let api = self.api_of(object).await?;
        let api =
            api.with_context(|| format!("the cluster does not serve the kind of the {title}; install its CRD"))?;
        let query = format!("force=true&fieldManager={MANAGER}&fieldValidation=Strict{options}");
        let request = http::Request::patch(format!("{}/{}?{query}", api.resource_url(), name_of(object)));
        let request = request.header(CONTENT_TYPE, "application/apply-patch+yaml");
        let response = self.client.send(request.body(text.as_bytes().to_vec().into())?).await;
        let (head, body) = response
            .with_context(|| format!("cannot apply the {title}"))?
            .into_parts();
        for warning in head.headers.get_all(WARNING).iter().filter_map(|it| it.to_str().ok()) {
            eprintln!("warning: {}", warning.trim_start_matches("299 - "));
        }
        let answer: Value = serde_json::from_slice(&body.collect_bytes().await?).unwrap_or_default();
        if !head.status.is_success() {
            bail!(
                "cannot apply the {title}: {}",
                answer["message"].as_str().unwrap_or(head.status.as_str())
            );
        }
        Ok(answer)
    }

    /// Changes the metadata of those that exist, by a merge patch.
    pub(crate) async fn patch_metadata(&self, objects: &[Value], metadata: Value) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": metadata}));
        for object in objects {
            let Some(api) = self.api_of(object).await? else {
                continue;
            };
            match api.patch(name_of(object), &PatchParams::default(), &patch).await {
                Err(kube::Error::Api(status)) if status.code == 404 => continue,
                patched => patched.with_context(|| format!("cannot change the {}", title(object)))?,
            };
        }
        Ok(())
    }

    /// Has the operator's own policy let go of these. It goes on refusing for a moment after its own deletion, but never refuses
    /// an object without its label.
    pub(crate) async fn unprotect(&self, objects: &[Value]) -> Result<()> {
        for object in objects {
            let live = self.get(object).await?;
            if let Some((label, _)) = entries(&live["metadata"]["labels"]).find(|(name, _)| protection::is_label(name))
            {
                self.patch_metadata(std::slice::from_ref(object), json!({"labels": {label: null}}))
                    .await?;
            }
        }
        Ok(())
    }

    /// Deletes those that exist, and waits until they have gone.
    pub(crate) async fn delete(&self, objects: &[Value], how: &DeleteParams, timeout: Timeout) -> Result<()> {
        let mut going = Vec::new();
        for object in objects {
            let Some(api) = self.api_of(object).await? else {
                continue;
            };
            match api.delete(name_of(object), how).await {
                Err(kube::Error::Api(status)) if status.code == 404 => continue,
                deleted => deleted.with_context(|| format!("cannot delete the {}", title(object)))?,
            };
            eprintln!("deleted {}", title(object));
            going.push((api, object));
        }
        for (api, object) in going {
            let is_left = async || {
                Ok(api
                    .get_opt(name_of(object))
                    .await?
                    .map(|_| format!("the {} is still there", title(object))))
            };
            timeout.wait(is_left).await?;
        }
        Ok(())
    }
}

impl std::fmt::Display for Session {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the context {} ({})", self.context, self.server)
    }
}
