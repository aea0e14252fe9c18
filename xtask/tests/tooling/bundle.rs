//! `cargo xtask bundle`, with the test in the place of OLM.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use base64::Engine;
use kubewright_test::{Cluster, eventually};
use kubewright_tools::Supervised;
use serde_json::{Value, json};
use xtask::checkout::{repository, target_directory};

use crate::sets::{describe, project};
use crate::{free_address, get, kubectl, our_xtask, output};

const NAME: &str = "webapp-operator";

fn bundle(directory: &Path, version: &str) -> Result<String> {
    let mut command = our_xtask();
    command.args(["bundle", "--image=example.com/operator:1", "--version", version]);
    output(command.arg("--output").arg(directory))
}

fn documents(path: &Path) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(&fs::read_to_string(path)?)?)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// What OLM makes of a bundle in the mode AllNamespaces, apart from the Deployment.
fn installed(csv: &Value, mut objects: Vec<Value>, namespace: &str, client: impl Fn(&Value) -> Value) -> Vec<Value> {
    let hooks = list(&csv["spec"]["webhookdefinitions"]);
    for object in &mut objects {
        if object["kind"] == "RoleBinding" {
            object["subjects"][0]["namespace"] = namespace.into();
        }
        if let Some(hook) = hooks
            .iter()
            .find(|hook| hook["conversionCRDs"][0] == object["metadata"]["name"])
        {
            let webhook =
                json!({"clientConfig": client(hook), "conversionReviewVersions": hook["admissionReviewVersions"]});
            object["spec"]["conversion"] = json!({"strategy": "Webhook", "webhook": webhook});
        }
    }
    objects.push(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": NAME}}));
    let rbac = "rbac.authorization.k8s.io";
    for field in ["permissions", "clusterPermissions"] {
        for permission in list(&csv["spec"]["install"]["spec"][field]) {
            let (version, metadata) = (format!("{rbac}/v1"), json!({"name": field.to_lowercase()}));
            let role = json!({"apiGroup": rbac, "kind": "ClusterRole", "name": metadata["name"]});
            let subject =
                json!({"kind": "ServiceAccount", "name": permission["serviceAccountName"], "namespace": namespace});
            objects.push(json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": permission["rules"]}));
            objects.push(json!({"apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": role, "subjects": [subject]}));
        }
    }
    for hook in hooks.iter().filter(|hook| hook["type"] != "ConversionWebhook") {
        let mut entry = json!({"name": hook["generateName"], "clientConfig": client(hook)});
        for field in [
            "rules",
            "sideEffects",
            "admissionReviewVersions",
            "failurePolicy",
            "objectSelector",
        ] {
            entry[field] = hook[field].clone();
        }
        let kind = hook["type"]
            .as_str()
            .unwrap()
            .replace("AdmissionWebhook", "WebhookConfiguration");
        let metadata = json!({"name": hook["generateName"]});
        objects.push(json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": metadata, "webhooks": [entry]}));
    }
    objects
}

/// If `KUBEWRIGHT_CSV_CRD` names a file with OLM's CRD, the API server also validates the ClusterServiceVersion.
#[tokio::test]
async fn a_bundle_reconciles_under_its_own_permissions_and_each_version_replaces_the_last() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    for version in ["0.10.0", "0.2.0", "1.0.0"] {
        bundle(scratch, version)?;
    }
    let catalog = documents(&scratch.join("catalog/webapp-operator/catalog.yaml"))?;
    let [a, b, c] = ["0.2.0", "0.10.0", "1.0.0"].map(|version| format!("{NAME}.v{version}"));
    let graph = json!([{"name": a}, {"name": b, "replaces": a}, {"name": c, "replaces": b}]);
    assert_eq!((&catalog[1]["entries"], catalog.len()), (&graph, 5));

    let mut objects = Vec::new();
    for file in fs::read_dir(scratch.join("bundles/1.0.0/manifests"))? {
        objects.extend(documents(&file?.path())?);
    }
    let csv = objects.remove(
        objects
            .iter()
            .position(|it| it["kind"] == "ClusterServiceVersion")
            .unwrap(),
    );
    let cluster = Cluster::start().await?;
    let (home, tenant) = (cluster.sandbox().await?, cluster.sandbox().await?);
    let run = async |line: &str| {
        output(
            kubectl(&cluster)
                .await?
                .current_dir(scratch)
                .args(["-n", home.name()])
                .args(line.split(' ')),
        )
    };
    if let Ok(crd) = std::env::var("KUBEWRIGHT_CSV_CRD") {
        fs::write(scratch.join("csv.json"), csv.to_string())?;
        run(&format!("create -f {crd}")).await?;
        eventually(async || run("create --validate=strict -f csv.json").await).await?;
    }

    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(scratch.join("tls.crt"), certified.cert.pem())?;
    fs::write(scratch.join("tls.key"), certified.signing_key.serialize_pem())?;
    let authority = base64::engine::general_purpose::STANDARD.encode(certified.cert.pem());
    let address = free_address()?;
    let client = |hook: &Value| json!({"url": format!("https://{address}{}", hook["webhookPath"].as_str().unwrap()), "caBundle": authority});
    for object in installed(&csv, objects, home.name(), client) {
        home.apply_yaml(&object.to_string()).await?;
    }
    let token = run(&format!("create token {NAME}")).await?;
    let mut kubeconfig: Value = serde_json::from_str(&run("config view --raw --minify -o=json").await?)?;
    kubeconfig["users"][0]["user"] = json!({"token": token.trim()});
    kubeconfig["contexts"][0]["context"]["namespace"] = home.name().into();
    fs::write(scratch.join("kubeconfig"), kubeconfig.to_string())?;

    let container = &csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]["containers"][0];
    let variables = list(&container["env"]).iter();
    // The one that has no value takes it from olm.targetNamespaces, which is empty for all namespaces.
    let variables = variables.map(|it| (it["name"].as_str().unwrap(), it["value"].as_str().unwrap_or_default()));
    let log = fs::File::create(scratch.join("log"))?;
    let _operator = Supervised::spawn(target_directory().join("debug").join(NAME), |command| {
        command.current_dir(scratch).envs(variables).stderr(log);
        command
            .env("KUBECONFIG", "kubeconfig")
            .env("OPERATOR_WEBHOOK_CERT_PATH", ".");
        command.args([
            "--health-probe-bind-address=127.0.0.1:0",
            "--metrics-bind-address=127.0.0.1:0",
        ]);
        command.arg(format!("--webhook-bind-address={address}"))
    })?;
    let examples: Value = serde_json::from_str(csv["metadata"]["annotations"]["alm-examples"].as_str().unwrap())?;
    eventually(async || tenant.apply_yaml(&examples[0].to_string()).await).await?;
    eventually(async || {
        let apps = get(&cluster, "-A webapps.v1alpha1.demo.example.com").await?;
        Ok(ensure!(apps["items"][0]["status"]["observedGeneration"] == 1))
    })
    .await?;
    get(
        &cluster,
        &format!(
            "-n={} deployment/{}",
            tenant.name(),
            examples[0]["metadata"]["name"].as_str().unwrap()
        ),
    )
    .await?;
    let mut invalid = examples[0].clone();
    invalid["spec"]["image"] = "untagged".into();
    assert!(format!("{:#}", tenant.apply_yaml(&invalid.to_string()).await.unwrap_err()).contains("denied"));
    let log = fs::read_to_string(scratch.join("log"))?;
    assert!(!log.to_lowercase().contains("forbidden"), "{log}");
    Ok(())
}

#[test]
fn missing_metadata_is_named_and_a_hook_that_could_lock_the_operator_out_is_refused() -> Result<()> {
    let project = project("", &[])?;
    let root = project.path();
    let refusal = || {
        let mut command = our_xtask();
        command.current_dir(root).env_remove("CARGO_TARGET_DIR");
        output(command.args(["bundle", "--image=example.com/op:1"]))
            .unwrap_err()
            .to_string()
    };
    let missing = refusal();
    for field in [
        "image",
        "displayName",
        "description",
        "provider",
        "icon",
        "maintainers",
        "links",
    ] {
        assert!(missing.contains(&format!("  {field}: ")), "{missing}");
    }
    fs::create_dir(root.join("deploy"))?;
    for file in ["deploy/package.yaml", "deploy/icon.svg"] {
        fs::copy(repository().join(file), root.join(file))?;
    }
    let hook = json!({
        "mutating": true, "path": "/pods", "group": "", "version": "v1", "plural": "pods", "resources": ["pods"],
        "operations": ["CREATE"], "failOpen": false, "timeoutSeconds": 5,
    });
    describe(root, json!({"webhooks": [hook]}))?;
    assert!(refusal().contains("/pods could refuse the operator's own pods"));
    assert!(!root.join("deploy/olm").exists());
    Ok(())
}

#[test]
fn an_upgrade_that_olm_would_refuse_is_refused_and_a_bad_version_can_be_skipped() -> Result<()> {
    let package = fs::read_to_string(repository().join("deploy/package.yaml"))?;
    let project = project("", &[("deploy/icon.svg", "<svg/>")])?;
    let root = project.path();
    let group = format!("{}.example.com", "a".repeat(50));
    let bundle = |version: &str, size: Value, settings: &str| {
        let spec = json!({"type": "object", "properties": {"size": size}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"group": "example.com", "names": {"kind": "Disk", "plural": "disks"}, "scope": "Namespaced", "versions": versions});
        let hook = json!({
            "mutating": false, "path": "/a", "group": group, "version": "v1", "plural": group[..50], "resources": ["a"],
            "operations": ["CREATE"], "failOpen": false, "timeoutSeconds": 5,
        });
        describe(
            root,
            json!({"crds": [{"metadata": {"name": "disks.example.com"}, "spec": spec}], "webhooks": [hook]}),
        )?;
        fs::write(root.join("deploy/package.yaml"), format!("{package}  {settings}"))?;
        let mut command = our_xtask();
        command.current_dir(root).env_remove("CARGO_TARGET_DIR");
        output(command.args(["bundle", "--image=example.com/op:1", "--version", version]))
    };
    let plain = || json!({"type": "integer"});
    let with_a_default = || json!({"type": "integer", "default": 1});
    let refusal = |version, size, settings| bundle(version, size, settings).unwrap_err().to_string();
    bundle("1.0.0", plain(), "")?;
    let line = "disks.example.com v1 spec.size: OLM v1 refuses a new `default`";
    assert!(refusal("1.1.0", with_a_default(), "").contains(line));
    assert!(!root.join("deploy/olm/bundles/1.1.0").exists());
    let long = format!("1.1.0-{}", "a".repeat(60));
    assert!(refusal(&long, plain(), "").contains("63 characters"));
    for (settings, said) in [
        ("skips: [0.9.0]", "no bundle of the version 0.9.0"),
        ("skipRange: ^1", "correct bundle.skipRange"),
        ("skipRange: '>=1.0.0'", "end it with <1.1.0"),
        ("relatedImages: {db: Not An Image}", "relatedImages: "),
    ] {
        assert!(refusal("1.1.0", plain(), settings).contains(said), "{settings}");
    }

    bundle("1.1.0", plain(), "")?;
    bundle("1.1.1", plain(), "skips: [1.1.0]")?;
    let settings = "skips: [1.1.0]\n  skipRange: '>=1.0.0 <1.1.0'\n  relatedImages: {db: 'example.com/db:2'}";
    assert!(refusal("1.2.0", with_a_default(), settings).contains("from 1.0.0 or 1.1.1 to 1.2.0"));
    fs::write(
        root.join("deploy/accepted-breaks.txt"),
        bundle("1.2.0", with_a_default(), settings).unwrap_err().to_string(),
    )?;
    bundle("1.2.0", with_a_default(), settings)?;
    let catalog = documents(&root.join("deploy/olm/catalog/op/catalog.yaml"))?;
    let graph = json!([
        {"name": "op.v1.0.0"},
        {"name": "op.v1.1.0", "replaces": "op.v1.0.0"},
        {"name": "op.v1.1.1", "replaces": "op.v1.0.0", "skips": ["op.v1.1.0"]},
        {"name": "op.v1.2.0", "replaces": "op.v1.1.1", "skipRange": ">=1.0.0 <1.1.0"},
    ]);
    assert_eq!(catalog[1]["entries"], graph);
    assert!(list(&catalog[5]["relatedImages"]).contains(&json!({"name": "db", "image": "example.com/db:2"})));
    let manifests = root.join("deploy/olm/bundles/1.2.0/manifests");
    let csv = documents(&manifests.join("op.v1.2.0.clusterserviceversion.yaml"))?.remove(0);
    assert!(csv["spec"]["install"].to_string().contains("RELATED_IMAGE_DB"));
    assert_eq!(csv["spec"]["webhookdefinitions"][0]["generateName"], "0.hooks.op");
    let crd = documents(&manifests.join("disks.example.com.customresourcedefinition.yaml"))?.remove(0);
    assert_eq!(crd["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");

    fs::write(
        root.join("deploy/package.yaml"),
        package.replace("Application Runtime", "Databases"),
    )?;
    let mut command = our_xtask();
    command.current_dir(root).env_remove("CARGO_TARGET_DIR");
    let said = output(command.args(["bundle", "--image=op:1"]))
        .unwrap_err()
        .to_string();
    assert!(said.contains("categories: any of "), "{said}");
    Ok(())
}
