//! The generated policy, for a user who may read one Secret and may create no pod.

use std::collections::BTreeMap;

use anyhow::ensure;
use kube::api::{Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, CustomResource};
use kubewright::Operator;
use kubewright::kit::{PodOverrides, SecretKey};
use kubewright_install::Install;
use kubewright_test::{Cluster, Result, eventually};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "access.example.com", version = "v1", kind = "Vault", namespaced)]
#[serde(rename_all = "kebab-case")]
struct VaultSpec {
    /// A comment takes the place of the type's description, and must not hide the type.
    main_key: Option<SecretKey>,
    #[serde(default)]
    users: Vec<BTreeMap<String, SecretKey>>,
    #[serde(default)]
    pod: PodOverrides,
    #[serde(default)]
    size: u8,
}

#[tokio::test]
async fn only_who_may_read_a_secret_can_name_it() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let sandbox = cluster.sandbox().await?;
    let description = kubewright::internal::describe(&Operator::new("vaults", "example.com").crd::<Vault>())?;
    cluster.install_crds(description.crds.clone()).await?;
    let components = Install::new(&description, "default").components();
    let component = components.iter().find(|it| it.name == "secret-access").unwrap();
    let rules = json!([
        {"apiGroups": ["access.example.com"], "resources": ["vaults"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["mine"], "verbs": ["get"]},
    ]);
    let (rbac, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "tenant"}));
    let role = json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": rules});
    let binding = json!({
        "apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"kind": "Role", "name": "tenant"}, "subjects": [{"kind": "User", "name": "tenant"}],
    });
    for object in component.objects.iter().chain([&role, &binding]) {
        sandbox.apply_yaml(&object.to_string()).await?;
    }
    let kubeconfig = Kubeconfig::read_from(cluster.kubeconfig())?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.auth_info.impersonate = Some("tenant".to_owned());
    let [tenant, admin] =
        [Client::try_from(config)?, cluster.client()].map(|it| Api::<Vault>::namespaced(it, sandbox.name()));
    let set = async |api: &Api<Vault>, name: &str, spec: Value| {
        let vault =
            json!({"apiVersion": "access.example.com/v1", "kind": "Vault", "metadata": {"name": name}, "spec": spec});
        api.patch(name, &PatchParams::apply("test"), &Patch::Apply(vault))
            .await
            .map(drop)
            .map_err(|error| error.to_string())
    };
    let key = |name| json!({"name": name, "key": "k"});
    let pod = json!({"spec": {"serviceAccountName": "powerful"}});

    // A policy takes a moment to come into force.
    let attempts = std::cell::Cell::new(0);
    eventually(async || {
        let result = set(
            &tenant,
            &format!("early-{}", attempts.replace(attempts.get() + 1)),
            json!({"main-key": key("theirs")}),
        )
        .await;
        Ok(ensure!(
            result
                .clone()
                .is_err_and(|it| it.contains("spec.main-key names a Secret that you may not read")),
            "{result:?}"
        ))
    })
    .await?;
    for (spec, refusal) in [
        (
            json!({"users": [{}, {"a": key("mine"), "b": key("theirs")}]}),
            "spec.users[*][*] names a Secret",
        ),
        (json!({"pod": pod}), "spec.pod changes pods"),
    ] {
        let error = set(&tenant, "a", spec).await.unwrap_err();
        assert!(error.contains(refusal), "{error}");
    }
    assert_eq!(set(&tenant, "a", json!({})).await, Ok(()));
    assert_eq!(
        set(
            &tenant,
            "a",
            json!({"main-key": key("mine"), "users": [{"a": key("mine")}], "pod": {}})
        )
        .await,
        Ok(())
    );

    let many = json!([{"a": key("s1"), "b": key("s2"), "c": key("s3"), "d": key("s4")}]);
    let mut spec = json!({"main-key": key("theirs"), "users": many, "pod": pod});
    assert_eq!(set(&admin, "a", spec.clone()).await, Ok(()));
    spec["size"] = 2.into();
    assert_eq!(
        set(&tenant, "a", spec.clone()).await,
        Ok(()),
        "what was there before holds nobody up"
    );
    spec["main-key"]["key"] = "another".into();
    assert!(set(&tenant, "a", spec).await.is_err());
    Ok(())
}
