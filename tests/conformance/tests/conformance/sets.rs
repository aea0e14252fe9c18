//! Sets of manifests: their rights, their plans, and kinds that are known only at run time.

use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kubewright::{ManifestOptions, Manifests, Operator, Setup, Site};
use kubewright_test::Result;
use serde_json::json;

use crate::bench::*;

/// It applies `yaml`, and moves it to the namespace in `spec.mode` if there is one.
pub(crate) fn installer(bench: &Bench, yaml: &str, options: ManifestOptions) -> Operator {
    let yaml = yaml.replace("SANDBOX", bench.name());
    let declare = |setup: &mut Setup<_>| {
        setup.status::<WidgetStatus>();
        setup.manifests_with(&[("set.yaml", yaml.as_bytes())], options)
    };
    bench.scripted(declare, |manifests: &Manifests, widget, pass| {
        let mut set = manifests.set();
        if !widget.spec.mode.is_empty() {
            set.namespace(&widget.spec.mode);
        }
        Box::pin(manifests.apply(pass, set))
    })
}

const ROLES: &str = "
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: SANDBOX-own},
   roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: SANDBOX-own}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: SANDBOX-own}, rules: [
   {nonResourceURLs: [/logs], verbs: [get]}, {apiGroups: [''], resources: [nodes], resourceNames: [n1], verbs: ['*']}]}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: SANDBOX-sum},
   aggregationRule: {clusterRoleSelectors: [{matchLabels: {sum: SANDBOX}}]}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: view},
   roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}}
- {apiVersion: SANDBOX.example.com/v1, kind: Thing, metadata: {name: a}}
- {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.SANDBOX.example.com},
   spec: {group: SANDBOX.example.com, scope: Namespaced, names: {kind: Thing, plural: things},
   versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
";

#[tokio::test]
async fn a_set_is_planned_whole_and_has_just_the_rights_for_its_roles() -> Result<()> {
    let bench = Bench::new().await?;
    let operator = || installer(&bench, ROLES, ManifestOptions::default());
    let rules = kubewright::internal::describe(&operator())?.rules;
    let with = |verb: &str| Vec::from_iter(rules.iter().filter(|it| it.verbs.contains(verb)));
    let names = |verb| Vec::from_iter(with(verb).iter().flat_map(|rule| rule.names.clone()));
    assert_eq!(names("escalate"), [format!("{}-sum", bench.name())]);
    assert_eq!(names("bind"), ["view"]);
    assert!(
        with("delete")
            .iter()
            .all(|it| it.resource != "customresourcedefinitions")
    );

    bench.set("a", json!({})).await?;
    let namespace = format!("--namespace={}", bench.name());
    let plan = kubewright::internal::plan(operator(), &[&namespace], bench.cluster.client()).await;
    let plan = plan.unwrap();
    assert!(
        plan.contains("Create: 6, change: 1, delete: 0. Pod restarts: 0. Failures: 0"),
        "{plan}"
    );

    let _operator = bench.launch(operator()).start().await?;
    bench.wait_ready::<Widget>("a").await?;
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    let binding = bench
        .get::<ClusterRoleBinding>(&format!("{}-own", bench.name()))
        .await?;
    assert!(binding.is_none());
    Ok(())
}

#[tokio::test]
async fn a_targets_text_cannot_change_the_path_of_a_request() -> Result<()> {
    let bench = Bench::new().await?;
    let yaml = "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}";
    let operator = installer(&bench, yaml, ManifestOptions::default().other_namespaces());
    let operator = bench.launch(operator).start().await?;
    let widget = bench
        .reach("a", json!({"mode": "default/secrets/x?"}), "Invalid")
        .await?;
    assert!(message(&widget, "Ready").contains("cannot be a namespace"));
    assert_eq!(
        writes(&operator, "secrets").len() + writes(&operator, "configmaps").len(),
        0
    );
    Ok(())
}

#[tokio::test]
async fn a_kind_that_cannot_be_known_is_named_with_its_line() -> Result<()> {
    let bench = Bench::new().await?;
    let yaml = "# A comment.\n{apiVersion: a.b/v1, kind: Monitor, metadata: {name: m}}";
    let error = kubewright::internal::describe(&installer(&bench, yaml, ManifestOptions::default())).unwrap_err();
    assert!(
        error.to_string().contains("set.yaml:2: Monitor m is of a kind"),
        "{error}"
    );
    Ok(())
}

/// It applies the YAML in `spec.mode`, as the ServiceAccount `deployer` or with its own rights.
fn deployer(bench: &Bench, impersonates: bool) -> Operator {
    let declare = |setup: &mut Setup<_>| {
        setup.status::<WidgetStatus>();
        let declare = |setup: &mut Setup<_>| setup.manifests_with(&[], ManifestOptions::default().discover("", "*"));
        if !impersonates {
            return (None, declare(setup));
        }
        let account = setup.service_account("tenant");
        let manifests = setup.at(&account, declare);
        (Some(account), manifests)
    };
    bench.scripted(
        declare,
        |(account, manifests): &(Option<Site>, Manifests), widget, pass| {
            Box::pin(async move {
                if let Some(account) = account {
                    account.connect(pass, "deployer").await?;
                }
                let mut set = manifests.set();
                set.read("spec.mode", widget.spec.mode.as_bytes())?;
                manifests.apply(pass, set).await
            })
        },
    )
}

fn objects(kinds: &[&str]) -> serde_json::Value {
    let each = kinds
        .iter()
        .map(|kind| format!("---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: x}}}}\n"));
    json!({"mode": String::from_iter(each)})
}

#[tokio::test]
async fn a_discovered_kind_is_pruned_by_a_process_that_never_applied_it() -> Result<()> {
    let bench = Bench::new().await?;
    let mut operator = bench.launch(deployer(&bench, false)).start().await?;
    bench
        .reach("a", objects(&["ConfigMap", "ServiceAccount"]), "True")
        .await?;
    bench.delete::<ConfigMap>("x").await?;
    bench.wait_for::<ConfigMap>("x", |_| true).await?;
    operator.stop().await?;

    bench.set("a", objects(&["ConfigMap"])).await?;
    let operator = bench.launch(deployer(&bench, false)).start().await?;
    let record = bench.wait_ready::<Widget>("a").await?.metadata.annotations;
    assert!(bench.get::<ServiceAccount>("x").await?.is_none() && writes(&operator, "configmaps").is_empty());
    assert!(!format!("{record:?}").contains("ServiceAccount"), "{record:?}");

    let lease = "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: x}}";
    for (spec, reason, words) in [
        (json!({"mode": lease}), "Misconfigured", "may not contain leases"),
        (objects(&["Namespace"]), "Misconfigured", "has no namespace"),
        (objects(&["Novelty"]), "KindNotServed", "spec.mode:2: Novelty x"),
    ] {
        let said = message(&bench.reach("a", spec, reason).await?, "Ready");
        assert!(said.contains(words) && bench.has_map("x").await?, "{said}");
    }
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    assert!(!bench.has_map("x").await?);
    Ok(())
}

#[tokio::test]
async fn a_pass_as_a_service_account_has_that_accounts_rights_and_no_more() -> Result<()> {
    let bench = Bench::new().await?;
    let rights = format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: deployer}},
           rules: [{{apiGroups: [''], resources: [configmaps], verbs: ['*']}}]}}\n---\n\
         {{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: deployer}},
           roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer}},
           subjects: [{{kind: ServiceAccount, name: deployer, namespace: {}}}]}}",
        bench.name()
    );
    bench.apply_yaml(&rights).await?;
    let rules = kubewright::internal::describe(&deployer(&bench, true))?.rules;
    assert!(rules.iter().all(|rule| !rule.covers("list", "", "configmaps")));
    let _operator = bench.launch(deployer(&bench, true)).start().await?;
    bench.reach("a", objects(&["ConfigMap"]), "True").await?;
    let said = message(&bench.reach("a", objects(&["Secret"]), "Forbidden").await?, "Ready");
    assert!(said.contains(":deployer\" cannot list"), "{said}");
    assert!(bench.get::<Secret>("x").await?.is_none() && bench.has_map("x").await?);
    bench.delete::<Widget>("a").await?;
    bench.wait_gone::<Widget>("a").await?;
    assert!(!bench.has_map("x").await?);
    Ok(())
}
