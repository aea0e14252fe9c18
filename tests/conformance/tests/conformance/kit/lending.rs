//! The operator lends nobody its rights: who may name a Secret, a ConfigMap or a ServiceAccount, or change pods.

use std::collections::BTreeMap;

use anyhow::ensure;
use k8s_openapi::api::admissionregistration::v1::{ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::{Container, EnvFromSource, EnvVar, SecretReference};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, CustomResource};
use kubewright::Operator;
use kubewright::kit::{ConfigMapKey, PodOverrides, SecretKey, SecretName, ServiceAccountName};
use kubewright_install::{Install, with_reference_webhooks};
use kubewright_test::{Cluster, Result, Sandbox, eventually};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const GROUP: &str = "lending.example.com";

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(group = "lending.example.com", version = "v1", kind = "Vault", namespaced)]
#[kube(schema = "disabled", derive = "JsonSchema")]
#[serde(default, rename_all = "kebab-case")]
struct VaultSpec {
    /// # A heading, and a comment
    /// They take the place of the type's own, and must not hide the type.
    main_key: Option<SecretKey>,
    users: Vec<BTreeMap<String, Option<SecretKey>>>,
    source: Option<Source>,
    login: Option<Login>,
    motd: Option<ConfigMapKey>,
    kubeconfig: Option<SecretName>,
    accounts: Vec<ServiceAccountName>,
    remote: Option<SecretReference>,
    env: Vec<EnvVar>,
    env_from: Vec<EnvFromSource>,
    sidecars: Vec<Container>,
    pod: PodOverrides,
    size: u8,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(tag = "type")]
enum Source {
    Secret(SecretKey),
    ConfigMap(ConfigMapKey),
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
struct Login {
    user: String,
    #[serde(flatten)]
    password: SecretKey,
}

/// An earlier version, in which nothing shows that the string names a Secret.
mod v0 {
    use super::*;

    #[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
    #[kube(group = "lending.example.com", version = "v1alpha1", kind = "Vault", namespaced)]
    pub(super) struct VaultSpec {
        pub(super) lock: Option<String>,
    }
}

impl From<v0::Vault> for Vault {
    fn from(old: v0::Vault) -> Self {
        let spec = VaultSpec {
            main_key: old.spec.lock.map(|name| SecretKey::new(name, "k")),
            ..VaultSpec::default()
        };
        let metadata = old.metadata;
        Self { metadata, spec }
    }
}

impl From<Vault> for v0::Vault {
    fn from(new: Vault) -> Self {
        let lock = new.spec.main_key.map(|key| key.name().to_owned());
        Self {
            metadata: new.metadata,
            spec: v0::VaultSpec { lock },
        }
    }
}

fn operator() -> Operator {
    let operator = Operator::new("vaults", GROUP).crd::<Vault>();
    operator.conversion::<v0::Vault, Vault>()
}

/// Writes Vaults as one user.
struct Writer<'a>(Client, &'a Sandbox);

impl<'a> Writer<'a> {
    async fn new(cluster: &Cluster, sandbox: &'a Sandbox, user: &str) -> Result<Self> {
        let kubeconfig = Kubeconfig::read_from(cluster.kubeconfig())?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.auth_info.impersonate = Some(user.to_owned());
        Ok(Self(Client::try_from(config)?, sandbox))
    }

    async fn send(&self, version: &str, name: &str, spec: &Value, dry_run: bool) -> Result<(), String> {
        let kind = ApiResource::from_gvk(&kube::core::GroupVersionKind::gvk(GROUP, version, "Vault"));
        let vault = json!({"apiVersion": kind.api_version, "kind": "Vault", "metadata": {"name": name}, "spec": spec});
        let params = PatchParams {
            dry_run,
            ..PatchParams::apply("test")
        };
        let api = Api::<DynamicObject>::namespaced_with(self.0.clone(), self.1.name(), &kind);
        let sent = api.patch(name, &params, &Patch::Apply(vault)).await;
        sent.map(drop).map_err(|error| error.to_string())
    }

    async fn set(&self, name: &str, spec: &Value) -> Result<(), String> {
        self.send("v1", name, spec, false).await
    }
}

fn key(name: &str) -> Value {
    json!({"name": name, "key": "k"})
}

fn mine() -> Vec<String> {
    Vec::from_iter((0..30).map(|number| format!("mine-{number}")))
}

/// The user `tenant` may do anything to Vaults, and may use only what is named `mine-<number>`.
async fn assert_nothing_is_lent(cluster: &Cluster, refuser: &str) -> Result<()> {
    let sandbox = cluster.sandbox().await?;
    let rules = json!([
        {"apiGroups": [GROUP], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets", "configmaps"], "resourceNames": mine(), "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": ["public"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["serviceaccounts"], "resourceNames": mine(), "verbs": ["impersonate"]},
    ]);
    let (rbac, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "tenant"}));
    let role = json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": rules});
    let operator = "system:serviceaccount:vaults-system:vaults";
    let writer = json!({"apiVersion": rbac, "kind": "Role", "metadata": {"name": "writer"}, "rules": [rules[0]]});
    for (role, user) in [(role, "tenant"), (writer, operator)] {
        let binding = json!({
            "apiVersion": rbac, "kind": "RoleBinding", "metadata": role["metadata"],
            "roleRef": {"kind": "Role", "name": role["metadata"]["name"]}, "subjects": [{"kind": "User", "name": user}],
        });
        sandbox.apply_yaml(&format!("{role}\n---\n{binding}")).await?;
    }
    let tenant = Writer::new(cluster, &sandbox, "tenant").await?;
    let operator = Writer::new(cluster, &sandbox, operator).await?;
    let admin = Writer(cluster.client(), &sandbox);

    // The API server learns of the roles and of the webhook's CA by watches.
    eventually(async || {
        let answer = tenant.send("v1alpha1", "a", &json!({"lock": "theirs"}), true).await;
        let is_refused =
            |text: &String| text.contains(refuser) && text.contains("spec.main-key names the Secret theirs");
        Ok(ensure!(answer.as_ref().is_err_and(is_refused), "{answer:?}"))
    })
    .await?;

    let naming = |name: &str| {
        [
            ("spec.main-key", json!({"main-key": key(name)})),
            (
                "spec.users[*][*]",
                json!({"users": [{}, {"a": key("mine-0"), "b": null, "c": key(name)}]}),
            ),
            (
                "spec.source",
                json!({"source": {"type": "Secret", "name": name, "key": "k"}}),
            ),
            ("spec.login", json!({"login": {"user": "u", "name": name, "key": "k"}})),
            ("spec.remote", json!({"remote": {"name": name}})),
            ("spec.motd", json!({"motd": key(name)})),
            ("spec.kubeconfig", json!({"kubeconfig": name})),
            ("spec.accounts[*]", json!({"accounts": ["mine-0", name]})),
            (
                "spec.env[*].valueFrom.secretKeyRef",
                json!({"env": [{"name": "A"}, {"name": "B", "valueFrom": {"secretKeyRef": key(name)}}]}),
            ),
            (
                "spec.env-from[*].secretRef",
                json!({"env-from": [{"secretRef": {"name": name}}]}),
            ),
        ]
    };
    for ((field, theirs), (_, own)) in naming("theirs").into_iter().zip(naming("mine-1")) {
        let refusal = tenant.set("a", &theirs).await.expect_err(field);
        assert!(refusal.contains(&format!("{field} names the")), "{refusal}");
        assert_eq!(tenant.set("a", &own).await, Ok(()), "{field}");
    }
    let pod = json!({"spec": {"serviceAccountName": "powerful"}});
    let sidecars = json!([{"name": "c", "image": "i"}]);
    for (spec, words) in [
        (json!({"pod": pod}), "spec.pod changes pods"),
        (json!({"sidecars": sidecars}), "spec.sidecars[*] changes pods"),
        (
            json!({"remote": {"namespace": "elsewhere", "name": "mine-1"}}),
            "spec.remote names",
        ),
        (json!({"kubeconfig": "elsewhere/mine-1"}), "spec.kubeconfig names"),
        (json!({"kubeconfig": "mine-1\ntheirs"}), "spec.kubeconfig names"),
    ] {
        let refusal = tenant.set("a", &spec).await.expect_err(words);
        assert!(refusal.contains(words), "{refusal}");
    }
    let public = json!({"source": {"type": "ConfigMap", "name": "public", "key": "k"}, "pod": {}, "sidecars": []});
    assert_eq!(tenant.set("a", &public).await, Ok(()));

    // Each of many names is checked, and more than can be checked are refused.
    let mut accounts = mine()[..19].to_vec();
    assert_eq!(tenant.set("b", &json!({"accounts": accounts})).await, Ok(()));
    accounts.push("theirs".to_owned());
    assert!(tenant.set("c", &json!({"accounts": accounts})).await.is_err());
    let refusal = tenant.set("c", &json!({"accounts": mine()})).await.unwrap_err();
    assert!(refusal.contains("several steps"), "{refusal}");

    // What is there already holds nobody up, but opens nothing more.
    let mut spec = json!({"main-key": key("theirs"), "accounts": ["theirs"], "pod": pod, "sidecars": sidecars});
    assert_eq!(admin.set("d", &spec).await, Ok(()));
    spec["size"] = 2.into();
    spec["accounts"] = json!(["mine-0", "theirs"]);
    assert_eq!(tenant.set("d", &spec).await, Ok(()));
    for change in [
        json!({"main-key": {"key": "another"}}),
        json!({"kubeconfig": "theirs"}),
        json!({"pod": {"spec": {"hostPID": true}}}),
    ] {
        let mut changed = spec.clone();
        json_patch::merge(&mut changed, &change);
        assert!(tenant.set("d", &changed).await.is_err(), "{change}");
    }
    assert_eq!(tenant.set("d", &json!({"size": 3})).await, Ok(()));

    // The operator may create no pod, and still passes on what its own Targets hold.
    assert_eq!(operator.set("e", &spec).await, Ok(()));
    Ok(())
}

#[tokio::test]
async fn only_who_may_use_something_can_name_it() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _operator = cluster.run(operator()).await?;
    assert_nothing_is_lent(&cluster, "ValidatingAdmissionPolicy").await
}

#[tokio::test]
async fn a_webhook_does_the_same_where_no_policy_can_be_installed() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _operator = cluster.run(operator()).await?;
    let (client, everything) = (cluster.client(), Default::default());
    let bindings = Api::<ValidatingAdmissionPolicyBinding>::all(client.clone());
    bindings.delete_collection(&Default::default(), &everything).await?;

    // The conversion webhook has the running operator's address and CA.
    let crds = Api::<CustomResourceDefinition>::all(client.clone());
    let address = eventually(async || {
        let crd = json!(crds.get(&format!("vaults.{GROUP}")).await?);
        let address = &crd["spec"]["conversion"]["webhook"]["clientConfig"];
        ensure!(address["caBundle"].is_string());
        Ok(address.clone())
    })
    .await?;
    let description = with_reference_webhooks(kubewright::internal::describe(&operator())?);
    let install = Install {
        webhook_url: address["url"].as_str().and_then(|url| url.strip_suffix("/convert")),
        ..Install::new(&description, "vaults-system")
    };
    let mut configuration = install.webhook_configurations().remove(0);
    for webhook in configuration["webhooks"].as_array_mut().unwrap() {
        webhook["clientConfig"]["caBundle"] = address["caBundle"].clone();
    }
    Api::<ValidatingWebhookConfiguration>::all(client)
        .create(&Default::default(), &serde_json::from_value(configuration)?)
        .await?;
    assert_nothing_is_lent(&cluster, "admission webhook").await
}
