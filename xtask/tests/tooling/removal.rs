//! Removing the operator removes nothing that its users stored, whichever tool does it.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use kubewright_test::{Cluster, eventually};
use kubewright_tools::{Supervised, Tool};
use serde_json::{Value, json};
use xtask::checkout::{repository, target_directory};

use crate::chart::{chart, helm};
use crate::{free_address, get, kubectl, our_xtask, output};

const CRD: &str = "crd/webapps.demo.example.com";
const POLICY: &str = "validatingadmissionpolicy,validatingadmissionpolicybinding webapp-operator-deletion-protection";

async fn run(cluster: &Cluster, line: &str) -> Result<String> {
    output(kubectl(cluster).await?.current_dir(repository()).args(line.split(' ')))
}

async fn apply(cluster: &Cluster, objects: &[Value], verb: &str) -> Result<String> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(
        &file,
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
    )?;
    run(cluster, &format!("{verb} -f {}", file.path().display())).await
}

/// A WebApp and a claim. No operator runs, so they are stored while its webhooks are not there.
async fn store_data(cluster: &Cluster, namespace: &str) -> Result<()> {
    let metadata = json!({"namespace": namespace, "name": "data"});
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let objects = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim}),
        json!({"apiVersion": "demo.example.com/v1", "kind": "WebApp", "metadata": metadata, "spec": {"image": "web:1"}}),
    ];
    eventually(async || apply(cluster, &objects, "apply").await.map(drop)).await
}

/// A deletion marks its object at once, so what is unmarked now has not been deleted.
async fn assert_data_is_kept(cluster: &Cluster, namespace: &str) -> Result<()> {
    let all = format!("-n={namespace} {CRD} namespace/{namespace} webapp/data pvc/data");
    for object in get(cluster, &all).await?["items"].as_array().unwrap() {
        let metadata = &object["metadata"];
        assert!(metadata["deletionTimestamp"].is_null(), "{metadata}");
    }
    Ok(())
}

/// The API server learns of admission policies by a watch. Once it enforces a new one, it has seen every earlier change.
async fn wait_for_admission(cluster: &Cluster) -> Result<()> {
    let name = format!("sign-{}", fastrand::u32(..));
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"], "resourceNames": [name]});
    let object = |kind, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]});
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let objects = [
        object("ValidatingAdmissionPolicy", policy),
        object("ValidatingAdmissionPolicyBinding", binding),
    ];
    apply(cluster, &objects, "create").await?;
    eventually(async || {
        let created = run(cluster, &format!("create configmap {name} --dry-run=server")).await;
        Ok(ensure!(
            created.is_err_and(|error| error.to_string().contains("denied"))
        ))
    })
    .await
}

fn documents(command: &mut Command) -> Result<Vec<Value>> {
    let printed = command.output()?;
    ensure!(printed.status.success(), "{}", String::from_utf8_lossy(&printed.stderr));
    kubewright_crd::documents(&printed.stdout).map_err(anyhow::Error::msg)
}

async fn overlay_objects(overlay: &Path) -> Result<Vec<Value>> {
    documents(Command::new(Tool::KUSTOMIZE.path().await?).arg("build").arg(overlay))
}

#[tokio::test]
async fn kubectl_deletes_no_overlays_data_however_often_it_runs() -> Result<()> {
    let cluster = Cluster::start().await?;
    run(&cluster, "apply -k crds").await?;
    for entry in std::fs::read_dir(repository().join("deploy/overlays"))? {
        let directory = entry?.path();
        let objects = overlay_objects(&directory).await?;
        let namespace = objects[0]["metadata"]["name"].as_str().unwrap();
        let overlay = format!("-k {}", directory.display());
        store_data(&cluster, namespace).await?;
        run(&cluster, &format!("apply {overlay}")).await?;
        for _ in 0..2 {
            wait_for_admission(&cluster).await?;
            let said = run(&cluster, &format!("delete {overlay} --ignore-not-found --timeout=60s")).await;
            assert_data_is_kept(&cluster, namespace).await?;
            let said = said.unwrap_err().to_string();
            let fix = format!("kubectl label namespaces {namespace} demo.example.com/deletion-protection-");
            assert!(said.contains(&fix) && !said.contains("timed out"), "{said}");
            assert!(
                get(&cluster, &format!("-n={namespace} deployment/webapp-operator"))
                    .await
                    .is_err()
            );
        }
    }

    // The steps of the manual, for whoever has only kubectl.
    let overlay = "-k deploy/overlays/single-namespace";
    run(
        &cluster,
        &format!(r#"patch {POLICY} --type=merge -p={{"metadata":{{"finalizers":null}}}}"#),
    )
    .await?;
    wait_for_admission(&cluster).await?;
    run(&cluster, &format!("delete {overlay} --ignore-not-found --wait=false")).await?;
    eventually(async || Ok(ensure!(run(&cluster, "get crds -o=name").await?.is_empty()))).await?;
    assert_eq!(run(&cluster, &format!("get {POLICY} --ignore-not-found")).await?, "");
    Ok(())
}

/// The version that Kubernetes' controllers ask for is the newest, so here the older one is stored.
#[tokio::test]
async fn an_operator_that_kubectl_removes_leaves_a_crd_that_blocks_no_namespace() -> Result<()> {
    let cluster = Cluster::start().await?;
    if cluster.skips_without_controllers("the deletion of a namespace") {
        return Ok(());
    }
    let home = "-n=webapp-operator-system";
    let mut objects = overlay_objects(&repository().join("deploy/overlays/default")).await?;
    objects.retain(|it| !it["webhooks"].is_array());
    let crd = objects
        .iter_mut()
        .find(|it| it["kind"] == "CustomResourceDefinition")
        .unwrap();
    for version in crd["spec"]["versions"].as_array_mut().unwrap() {
        version["storage"] = (version["name"] == "v1alpha1").into();
    }
    apply(&cluster, &objects, "apply --server-side").await?;
    run(&cluster, "create namespace tenant").await?;
    let app = json!({"apiVersion": "demo.example.com/v1alpha1", "kind": "WebApp", "metadata": {"namespace": "tenant", "name": "a"}, "spec": {"container": {"image": "web:1"}}});
    eventually(async || apply(&cluster, std::slice::from_ref(&app), "create").await).await?;

    let scratch = tempfile::tempdir()?;
    let mut kubeconfig: Value = serde_json::from_str(&run(&cluster, "config view --raw --minify -o=json").await?)?;
    kubeconfig["users"][0]["user"] =
        json!({"token": run(&cluster, &format!("{home} create token webapp-operator")).await?.trim()});
    kubeconfig["contexts"][0]["context"]["namespace"] = "webapp-operator-system".into();
    std::fs::write(scratch.path().join("kubeconfig"), kubeconfig.to_string())?;
    let start = async || {
        let (log, address) = (scratch.path().join("log"), free_address()?);
        let file = std::fs::File::create(&log)?;
        let operator = Supervised::spawn(target_directory().join("debug/webapp-operator"), |command| {
            command
                .current_dir(&scratch)
                .env("KUBECONFIG", "kubeconfig")
                .stderr(file);
            command.args([
                "--health-probe-bind-address=0",
                "--metrics-bind-address=0",
                "--allow-other-instances",
            ]);
            command.args(["--webhook-bind-address", &address])
        })?;
        eventually(async || {
            Ok(ensure!(
                std::fs::read_to_string(&log)?.contains("serving the webhook certificate")
            ))
        })
        .await?;
        anyhow::Ok(operator)
    };
    let served_after_the_end_of = async |mut operator: Supervised| {
        operator.terminate()?;
        eventually(async || Ok(ensure!(operator.status()?.is_some()))).await?;
        let crd = get(&cluster, CRD).await?;
        anyhow::Ok(
            crd["spec"]["versions"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["served"] == true)
                .count(),
        )
    };
    assert_eq!(
        served_after_the_end_of(start().await?).await?,
        2,
        "a restart is no removal"
    );

    let operator = start().await?;
    wait_for_admission(&cluster).await?;
    assert!(apply(&cluster, &objects, "delete").await.is_err());
    assert_eq!(served_after_the_end_of(operator).await?, 1);
    run(&cluster, "delete namespace tenant --timeout=120s").await?;
    // The account that was kept goes with its namespace.
    run(
        &cluster,
        "label namespace webapp-operator-system demo.example.com/deletion-protection-",
    )
    .await?;
    run(&cluster, "delete namespace webapp-operator-system --timeout=120s").await?;

    apply(&cluster, &objects, "apply --server-side").await?;
    assert!(
        get(&cluster, CRD).await?["spec"]["versions"]
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["served"] == true)
    );
    Ok(())
}

/// Neither tool runs here. Each deletes what it applied, except for the objects with its annotation.
#[tokio::test]
async fn argo_cd_and_flux_are_told_to_keep_the_crds_and_the_namespace() -> Result<()> {
    let cluster = Cluster::start().await?;
    let mut sources = Vec::new();
    for entry in std::fs::read_dir(repository().join("deploy/overlays"))? {
        sources.push(overlay_objects(&entry?.path()).await?);
    }
    let own_option = r"--set=crds.annotations.argocd\.argoproj\.io/sync-options=ServerSideApply=true";
    for line in ["template it".to_owned(), format!("template it {own_option}")] {
        sources.push(documents(&mut helm(cluster.kubeconfig(), &line, &chart()).await?)?);
    }
    for object in sources.iter().flatten() {
        let annotations = &object["metadata"]["annotations"];
        let options = annotations["argocd.argoproj.io/sync-options"]
            .as_str()
            .unwrap_or_default();
        let has = |option| options.split(',').any(|it| it == option);
        let flux = annotations["kustomize.toolkit.fluxcd.io/prune"] == "disabled";
        // Either tool would wait for ever on the policy's finalizer.
        let must_stay = object["kind"] == "CustomResourceDefinition"
            || object["kind"] == "Namespace"
            || object["metadata"]["finalizers"].is_array()
            || object["metadata"]["name"] == "webapp-operator-removal"
            || (object["kind"] == "ServiceAccount" && object["metadata"]["name"] == "webapp-operator");
        assert_eq!(
            [has("Prune=false"), has("Delete=false"), flux],
            [must_stay; 3],
            "{}",
            object["metadata"]
        );
    }
    Ok(())
}

#[tokio::test]
async fn helm_keeps_the_data_until_the_crd_is_deleted_by_name() -> Result<()> {
    let cluster = Cluster::start().await?;
    let helm = async |line: &str, last: &Path| output(&mut helm(cluster.kubeconfig(), line, last).await?);
    helm(
        "install it -n=a --create-namespace --set=singleNamespace=true",
        &chart(),
    )
    .await?;
    run(
        &cluster,
        "delete validatingwebhookconfigurations,mutatingwebhookconfigurations --all",
    )
    .await?;
    store_data(&cluster, "a").await?;
    // Its hook needs a node.
    helm("uninstall -n=a --no-hooks", "it".as_ref()).await?;
    assert_data_is_kept(&cluster, "a").await?;
    run(&cluster, &format!("delete {CRD}")).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn undeploy_needs_a_named_context_and_removes_everything_only_when_asked() -> Result<()> {
    let cluster = Cluster::start().await?;
    if cluster.skips_without_controllers("a deletion in the foreground") {
        return Ok(());
    }
    let undeploy = |flags: &[&str]| {
        let mut command = our_xtask();
        command.env("KUBECONFIG", cluster.kubeconfig());
        output(command.args(["undeploy", "--overlay=single-namespace"]).args(flags))
    };
    cluster
        .install_crds([serde_json::from_value(
            overlay_objects(&repository().join("crds")).await?.remove(0),
        )?])
        .await?;
    store_data(&cluster, "webapps").await?;
    run(&cluster, "apply -k deploy/overlays/single-namespace").await?;
    wait_for_admission(&cluster).await?;
    for (flags, counted) in [(&[][..], "1 Deployment"), (&["--delete-crds"], "1 WebApp")] {
        let refusal = undeploy(flags).unwrap_err().to_string();
        assert!(
            refusal.contains(counted) && refusal.contains("--context kubewright-local"),
            "{refusal}"
        );
        get(&cluster, "-n=webapps deployment/webapp-operator").await?;
    }

    undeploy(&["--context=kubewright-local"])?;
    assert!(get(&cluster, "-n=webapps deployment/webapp-operator").await.is_err());
    assert!(run(&cluster, &format!("delete {CRD}")).await.is_err());
    assert_data_is_kept(&cluster, "webapps").await?;

    undeploy(&["--context=kubewright-local", "--delete-crds"])?;
    let ours = "validatingadmissionpolicies,validatingadmissionpolicybindings,clusterroles";
    let left = format!("get {ours} -o=name -l=app.kubernetes.io/name=webapp-operator");
    assert_eq!(
        run(&cluster, "get crds -o=name").await? + &run(&cluster, &left).await?,
        ""
    );
    wait_for_admission(&cluster).await?;
    run(&cluster, "delete namespace webapps --wait=false").await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn undeploy_leaves_nothing_stored_in_a_version_that_needs_the_webhook() -> Result<()> {
    let cluster = Cluster::start().await?;
    let mut crd = overlay_objects(&repository().join("crds")).await?;
    for storage in ["v1alpha1", "v1"] {
        for version in crd[0]["spec"]["versions"].as_array_mut().unwrap() {
            version["storage"] = (version["name"] == storage).into();
        }
        apply(&cluster, &crd, "apply --server-side").await?;
    }
    let stored = async || anyhow::Ok(get(&cluster, CRD).await?["status"]["storedVersions"].take());
    assert_eq!(stored().await?, json!(["v1alpha1", "v1"]));
    let mut undeploy = our_xtask();
    undeploy
        .env("KUBECONFIG", "/dev/null")
        .args(["undeploy", "--context=kubewright-local", "--kubeconfig"]);
    output(undeploy.arg(cluster.kubeconfig()))?;
    assert_eq!(stored().await?, json!(["v1"]));
    Ok(())
}
