//! The reference operator's chart, as Helm's users treat one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use kubewright_test::Cluster;
use kubewright_tools::Tool;
use serde_json::{Value, json};
use xtask::checkout::repository;

use crate::manifests::{RELEASE_LABELS, objects};
use crate::sets::{manifests, project};
use crate::{FIRST_RELEASE, get, output, release};

pub(crate) fn chart() -> PathBuf {
    repository().join("deploy/chart")
}

pub(crate) async fn helm(kubeconfig: &Path, line: &str, chart: &Path) -> Result<Command> {
    let mut helm = Command::new(Tool::HELM.path().await?);
    helm.env("KUBECONFIG", kubeconfig)
        .env("KUBECACHEDIR", kubeconfig.with_file_name("cache"));
    helm.args(line.split(' ')).arg(chart);
    Ok(helm)
}

async fn render(chart: &Path, values: &Value) -> Result<Vec<Value>> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, values.to_string())?;
    let mut helm = helm("/dev/null".as_ref(), "template it --no-hooks", chart).await?;
    objects(helm.arg("--values").arg(file.path()))
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

#[tokio::test]
async fn the_usual_values_do_what_their_names_say() -> Result<()> {
    let awkward = "{{ fail \"a\" }}\n---\nkind: Secret";
    let digest = format!("sha256:{}", "a".repeat(64));
    let spread = json!([{"maxSkew": 2, "topologyKey": "rack", "whenUnsatisfiable": "DoNotSchedule"}]);
    let values = json!({
        "image": {"tag": "v1", "digest": digest},
        "podAnnotations": {"note": awkward},
        "podLabels": {"team": "007", "app.kubernetes.io/name": "another"},
        "affinity": {"podAntiAffinity": {}},
        "topologySpreadConstraints": spread,
        "priorityClassName": "high",
        "podSecurityContext": {"fsGroup": 2000},
        "securityContext": {"runAsUser": 1000},
        "serviceAccount": {"name": "mine", "annotations": {"role": "a"}},
        "rbac": {"create": false},
        "crds": {"keep": false, "annotations": {"wave": "-1"}},
        "extraArgs": ["--log-level=debug"],
        "extraVolumes": [{"name": "tmp", "emptyDir": {}}],
        "extraVolumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
        "extraObjects": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"note": awkward}}],
        "ports": {"webhook": 10250},
        "resources": {"limits": {"memory": null}},
    });
    let all = render(&chart(), &values).await?;
    let [deployment, account, crd, map] =
        ["Deployment", "ServiceAccount", "CustomResourceDefinition", "ConfigMap"].map(|kind| of_kind(&all, kind)[0]);
    let template = &deployment["spec"]["template"];
    let (pod, container) = (&template["spec"], &template["spec"]["containers"][0]);
    let expected = [
        (&template["metadata"]["annotations"], &values["podAnnotations"]),
        (&template["metadata"]["labels"]["team"], &json!("007")),
        (
            &template["metadata"]["labels"]["app.kubernetes.io/name"],
            &json!("webapp-operator"),
        ),
        (&pod["affinity"], &values["affinity"]),
        (&pod["topologySpreadConstraints"], &spread),
        (&pod["priorityClassName"], &json!("high")),
        (&pod["securityContext"]["fsGroup"], &json!(2000)),
        (&pod["serviceAccountName"], &json!("mine")),
        (&pod["volumes"], &values["extraVolumes"]),
        (&container["image"], &json!(format!("webapp-operator:v1@{digest}"))),
        (&container["securityContext"]["runAsUser"], &json!(1000)),
        (&container["args"], &values["extraArgs"]),
        (&container["volumeMounts"], &values["extraVolumeMounts"]),
        (&container["ports"][2]["containerPort"], &json!(10250)),
        (&container["resources"]["limits"]["memory"], &Value::Null),
        (&account["metadata"]["annotations"]["role"], &json!("a")),
        (&crd["metadata"]["annotations"]["wave"], &json!("-1")),
        (&map["data"]["note"], &json!(awkward)),
    ];
    expected.iter().for_each(|(found, wanted)| assert_eq!(found, wanted));
    assert!(container["env"].to_string().contains(":10250"));
    assert!(
        ["ClusterRole", "Role", "Secret"]
            .iter()
            .all(|kind| of_kind(&all, kind).is_empty())
    );
    for object in all.iter().filter(|object| *object != map) {
        let labels = &object["metadata"]["labels"];
        assert!(RELEASE_LABELS.iter().all(|name| labels[name].is_string()), "{object}");
    }
    let readme = fs::read_to_string(chart().join("README.md"))?;
    assert!(
        values
            .as_object()
            .unwrap()
            .keys()
            .all(|name| readme.contains(&format!("| {name} |")))
    );
    Ok(())
}

#[tokio::test]
async fn it_works_as_a_subchart() -> Result<()> {
    let parent = tempfile::tempdir()?;
    let dependency =
        json!({"name": "webapp-operator", "version": "*", "alias": "operator", "condition": "operator.enabled"});
    let metadata = json!({"apiVersion": "v2", "name": "suite", "version": "1.0.0", "dependencies": [dependency]});
    fs::write(parent.path().join("Chart.yaml"), metadata.to_string())?;
    fs::create_dir(parent.path().join("charts"))?;
    output(
        Command::new("cp")
            .arg("-R")
            .arg(chart())
            .arg(parent.path().join("charts/webapp-operator")),
    )?;
    let values = json!({"global": {"region": "a"}, "operator": {"enabled": true, "replicas": 3}});
    let all = render(parent.path(), &values).await?;
    assert_eq!(of_kind(&all, "Deployment")[0]["spec"]["replicas"], 3);
    assert_eq!(all.len(), render(&chart(), &json!({})).await?.len());
    Ok(())
}

#[tokio::test]
async fn a_release_of_the_first_chart_upgrades_in_place_and_a_second_installs_beside_it() -> Result<()> {
    let cluster = Cluster::start().await?;
    let run = async |line: &str, chart: &Path| output(&mut helm(cluster.kubeconfig(), line, chart).await?);
    let settings = "--set=singleNamespace=true,highAvailability=true,image.tag=v1,resources.limits.memory=1Gi";
    let old = release(FIRST_RELEASE)?;
    run(
        &format!("install it -n=a --create-namespace {settings}"),
        &old.path().join("deploy/chart"),
    )
    .await?;
    let before = get(&cluster, "-n=a deployment/webapp-operator").await?;
    for how in ["--reuse-values", settings] {
        run(&format!("upgrade it -n=a {how}"), &chart()).await?;
        let after = get(&cluster, "-n=a deployment/webapp-operator").await?;
        assert_eq!(after["metadata"]["labels"]["app.kubernetes.io/instance"], "it");
        let container = "/spec/template/spec/containers/0";
        let kept = ["image", "resources", "securityContext"].map(|field| format!("{container}/{field}"));
        for path in kept
            .iter()
            .map(String::as_str)
            .chain(["/metadata/uid", "/spec/replicas"])
        {
            assert_eq!(after.pointer(path), before.pointer(path), "{path}");
        }
    }

    run(&format!("install it -n=b --create-namespace {settings}"), &chart()).await?;
    let hooks = get(&cluster, "validatingwebhookconfigurations").await?;
    let namespace = |hook: &Value| hook["webhooks"][0]["clientConfig"]["service"]["namespace"].clone();
    let served: Value = hooks["items"].as_array().unwrap().iter().map(namespace).collect();
    assert_eq!(served, json!(["a", "b"]));
    // The second release has no hook to run, as the CRDs are the first one's.
    run("uninstall -n=b", "it".as_ref()).await?;
    assert_eq!(
        get(&cluster, "validatingwebhookconfigurations").await?["items"],
        json!([hooks["items"][0]])
    );
    get(&cluster, "crd/webapps.demo.example.com").await.map(drop)
}

#[tokio::test]
async fn the_authors_metadata_defaults_and_values_outlast_regeneration() -> Result<()> {
    let package = "chart: {description: Mine, home: 'https://example.com'}\nvalues: {replicas: 3, greeting: hello}";
    let template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Values.greeting }} }}";
    let project = project(
        "",
        &[
            ("deploy/package.yaml", package),
            ("deploy/chart/templates/mine.yaml", template),
        ],
    )?;
    manifests(project.path(), &[])?;
    manifests(project.path(), &["--check"])?;
    let chart = project.path().join("deploy/chart");
    assert!(fs::read_to_string(chart.join("Chart.yaml"))?.contains("description: Mine"));
    let all = render(&chart, &json!({})).await?;
    assert_eq!(of_kind(&all, "Deployment")[0]["spec"]["replicas"], 3);
    assert_eq!(of_kind(&all, "ConfigMap")[0]["metadata"]["name"], "hello");
    Ok(())
}
