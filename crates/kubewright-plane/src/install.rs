//! Installs what an operator needs in a cluster, as its manifests would.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, TokenRequest, TokenRequestSpec};
use k8s_openapi::api::core::v1::{ConfigMap, ServiceAccount};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::PostParams;
use kube::{Api, Client};
use kubewright_install::Install;
use kubewright_internal::description::Description;
use kubewright_schema::node::versions;
use serde_json::{Value, json};

use crate::connection::Connection;
use crate::usage::Usage;
use crate::{credentials, eventually, objects};

const TOKEN_SECONDS: i64 = 30 * 24 * 3600;

/// Applies the CRDs, and waits until they are served.
pub async fn crds(cluster: &Connection, crds: Vec<Value>) -> Result<()> {
    let client = cluster.client();
    let api = Api::<CustomResourceDefinition>::all(cluster.client());
    let mut any_is_new = false;
    for crd in &crds {
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        any_is_new |= api.get_metadata_opt(name).await?.is_none();
        objects::apply(&client, crd, "")
            .await
            .with_context(|| format!("cannot install the CRD {name}"))?;
        // A retired kind keeps its CRD with no version served, so it never shows in discovery.
        if !versions(crd).any(|version| version["served"] == true) {
            continue;
        }
        eventually(async || {
            ensure!(is_served(&client, crd).await?, "the CRD {name} is not served");
            Ok(())
        })
        .await?;
    }
    if any_is_new && let Ok(plane) = cluster.plane() {
        plane.restart_controller_manager()?;
    }
    Ok(())
}

async fn is_served(client: &Client, crd: &Value) -> Result<bool> {
    let group = crd["spec"]["group"].as_str();
    let plural = crd["spec"]["names"]["plural"].as_str();
    let mut groups = client.list_api_groups_aggregated().await?.items;
    groups.retain(|found| found.metadata.as_ref().and_then(|metadata| metadata.name.as_deref()) == group);
    let mut resources = groups
        .iter()
        .flat_map(|group| &group.versions)
        .flat_map(|version| &version.resources);
    Ok(resources.any(|resource| resource.resource.as_deref() == plural))
}

/// Installs the operator, and writes a kubeconfig for its ServiceAccount. Returns the record of that account's requests.
pub async fn with_service_account(cluster: &Connection, install: Install<'_>, kubeconfig: &Path) -> Result<Usage> {
    crds(cluster, [imported_crds()?, install.crds()].concat()).await?;
    for object in [
        vec![install.namespace_object()],
        install.rbac(),
        install.removal_rbac(),
        install.reference_policies(),
        install.user_roles(),
        install.webhook_configurations(),
    ]
    .concat()
    {
        let applied = objects::apply(&cluster.client(), &object, install.namespace).await;
        applied.with_context(|| format!("cannot install the {} {}", object["kind"], object["metadata"]["name"]))?;
    }
    if !install.description.references.is_empty() {
        wait_for_policies(&cluster.client(), install.namespace).await?;
    }
    let token = token(cluster, install.namespace, &install.description.name).await?;
    credentials::write_kubeconfig(kubeconfig, &cluster.plane()?.address(), &token, install.namespace)?;
    let review = Api::all(credentials::client(kubeconfig).await?)
        .create(&PostParams::default(), &SelfSubjectReview::default())
        .await?;
    let credential = review.status.and_then(|status| {
        status
            .user_info?
            .extra?
            .remove("authentication.kubernetes.io/credential-id")?
            .pop()
    });
    let credential = credential.context("the API server does not name tokens; use Kubernetes 1.30 or later")?;
    Ok(Usage {
        operator: install.description.name.clone(),
        plane: cluster.plane()?.directory.clone(),
        credential,
    })
}

/// The API server learns of admission policies by a watch. Once it enforces a new one, it enforces those before it.
async fn wait_for_policies(client: &Client, namespace: &str) -> Result<()> {
    let name = format!("probe-{:016x}", fastrand::u64(..));
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "resourceNames": [name], "operations": ["CREATE"],
    });
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let metadata = json!({"name": name});
    let mut paths = Vec::new();
    for (kind, spec) in [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", binding),
    ] {
        let object =
            json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec});
        paths.push(objects::apply(client, &object, "").await?.1);
    }
    let maps = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let probe = serde_json::from_value(json!({"metadata": metadata}))?;
    let dry_run = PostParams {
        dry_run: true,
        field_manager: None,
    };
    eventually(async || {
        let answer = maps.create(&dry_run, &probe).await;
        let is_refused = answer.is_err_and(|error| error.to_string().contains("ValidatingAdmissionPolicy"));
        ensure!(is_refused, "the admission policies are not in force");
        Ok(())
    })
    .await?;
    for path in paths {
        client
            .request_text(http::Request::delete(path).body(Vec::new())?)
            .await?;
    }
    Ok(())
}

async fn token(cluster: &Connection, namespace: &str, account: &str) -> Result<String> {
    let accounts = Api::<ServiceAccount>::namespaced(cluster.client(), namespace);
    let spec = TokenRequestSpec {
        expiration_seconds: Some(TOKEN_SECONDS),
        ..TokenRequestSpec::default()
    };
    let request = TokenRequest {
        spec: kubewright_internal::field(spec),
        ..TokenRequest::default()
    };
    let issued = accounts
        .create_token_request(account, &PostParams::default(), &request)
        .await?;
    let token: Option<String> = issued
        .status
        .and_then(|status| kubewright_internal::field(status.token));
    token.context("the API server issued no token")
}

/// Installs the account that an operator in another cluster uses, and returns a kubeconfig for it.
pub async fn as_a_site(cluster: &Connection, description: &Description, site: &str) -> Result<String> {
    let is_declared = description.remote_rules.iter().any(|remote| remote.site == site);
    ensure!(
        is_declared,
        "no controller has the site `{site}`; use the name that `remote_cluster` is given"
    );
    let namespace = description.names().namespace();
    for object in Install::new(description, &namespace).remote_rbac(site) {
        objects::apply(&cluster.client(), &object, &namespace).await?;
    }
    let token = token(cluster, &namespace, &description.names().remote_account(site)).await?;
    credentials::inline_kubeconfig(&cluster.plane()?.directory, &cluster.plane()?.address(), &token)
}

/// What `cargo xtask crd import` has saved in the workspace that the test runs in.
fn imported_crds() -> Result<Vec<Value>> {
    let here = std::env::current_dir()?;
    let root = here
        .ancestors()
        .find(|directory| directory.join("Cargo.lock").exists())
        .unwrap_or(&here);
    let files = std::fs::read_dir(root.join(kubewright_install::IMPORTED_CRDS))
        .into_iter()
        .flatten()
        .flatten();
    let paths = files
        .map(|file| file.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "json"));
    paths
        .map(|path| {
            serde_json::from_slice(&std::fs::read(&path)?).with_context(|| format!("cannot read {}", path.display()))
        })
        .collect()
}
