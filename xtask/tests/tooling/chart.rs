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
use crate::{FIRST_RELEASE, SECOND_RELEASE, edit, get, kubectl, our_xtask, output, release};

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
        "replicas": 0,
        "hostNetwork": true,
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
        (&deployment["spec"]["replicas"], &json!(0)),
        (&pod["hostNetwork"], &json!(true)),
        (&pod["dnsPolicy"], &json!("ClusterFirstWithHostNet")),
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

/// Its default for `replicas` was 0, and that stood for one pod.
#[tokio::test]
async fn an_upgrade_that_reuses_the_second_charts_values_keeps_its_pod() -> Result<()> {
    let cluster = Cluster::start().await?;
    let run = async |line: &str, chart: &Path| output(&mut helm(cluster.kubeconfig(), line, chart).await?);
    run("install it", &release(SECOND_RELEASE)?.path().join("deploy/chart")).await?;
    for (how, replicas) in [("--reuse-values", 1), ("--reset-then-reuse-values --set=replicas=0", 0)] {
        run(&format!("upgrade it {how}"), &chart()).await?;
        assert_eq!(
            get(&cluster, "deployment/webapp-operator").await?["spec"]["replicas"],
            replicas,
            "{how}"
        );
    }
    Ok(())
}

/// AKS has a controller that adds to the namespace selector of each webhook, unless its configuration says not to.
#[tokio::test]
async fn an_app_version_with_a_digest_installs_and_upgrades_on_aks() -> Result<()> {
    let cluster = Cluster::start().await?;
    let copy = crate::manifests::overlay("a", &[])?;
    let chart = copy.path().join("deploy/chart");
    let version = format!("v1@sha256:{}", "a".repeat(64));
    edit(
        &chart.join("Chart.yaml"),
        "appVersion: ",
        &format!("appVersion: {version} # "),
    )?;
    let run = async |verb: &str| {
        output(
            &mut helm(
                cluster.kubeconfig(),
                &format!("{verb} it --set=singleNamespace=true"),
                &chart,
            )
            .await?,
        )
    };
    run("install").await?;
    let pod = get(&cluster, "deployment/webapp-operator").await?["spec"]["template"].take();
    assert_eq!(
        pod["spec"]["containers"][0]["image"],
        format!("webapp-operator:{version}")
    );
    assert_eq!(pod["metadata"]["labels"]["app.kubernetes.io/version"], "v1");
    for kind in ["mutating", "validating"] {
        let name = format!("{kind}webhookconfiguration/webapp-operator");
        if get(&cluster, &name).await?["metadata"]["annotations"]["admissions.enforcer/disabled"] != "true" {
            let exempt = json!({"key": "control-plane", "operator": "DoesNotExist"});
            let patch =
                json!([{"op": "add", "path": "/webhooks/0/namespaceSelector/matchExpressions/-", "value": exempt}]);
            let mut enforcer = kubectl(&cluster).await?;
            output(enforcer.args([
                "patch",
                &name,
                "--field-manager=admissionsenforcer",
                "--type=json",
                "-p",
                &patch.to_string(),
            ]))?;
        }
    }
    run("upgrade").await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_chart_takes_the_labels_that_prometheus_asks_for_and_deploy_names_them() -> Result<()> {
    let usual = render(&chart(), &json!({"monitoring": true})).await?;
    assert_eq!(
        of_kind(&usual, "PrometheusRule")[0]["metadata"]["labels"]["release"],
        "kube-prometheus-stack"
    );
    let given = render(
        &chart(),
        &json!({"monitoring": true, "monitoringLabels": {"release": "mine"}}),
    )
    .await?;
    assert_eq!(
        of_kind(&given, "ServiceMonitor")[0]["metadata"]["labels"]["release"],
        "mine"
    );

    let cluster = Cluster::start().await?;
    let crd = |(kind, plural): (&str, &str)| {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"group": "monitoring.coreos.com", "names": {"kind": kind, "plural": plural}, "scope": "Namespaced", "versions": versions});
        serde_json::from_value(json!({"metadata": {"name": format!("{plural}.monitoring.coreos.com")}, "spec": spec}))
            .unwrap()
    };
    let kinds = [
        ("Prometheus", "prometheuses"),
        ("PrometheusRule", "prometheusrules"),
        ("ServiceMonitor", "servicemonitors"),
    ];
    cluster.install_crds(kinds.map(crd)).await?;
    let selector = json!({"matchLabels": {"release": "watching"}});
    let spec = json!({"ruleSelector": selector, "serviceMonitorSelector": selector});
    let prometheus = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": "Prometheus", "metadata": {"name": "a"}, "spec": spec});
    let sandbox = cluster.sandbox().await?;
    sandbox.apply_yaml(&prometheus.to_string()).await?;
    output(
        &mut helm(
            cluster.kubeconfig(),
            "install it --set=monitoring=true,crds.keep=false",
            &chart(),
        )
        .await?,
    )?;
    let selected = get(&cluster, "servicemonitors,prometheusrules -l=release=watching").await?;
    assert_eq!(selected["items"].as_array().unwrap().len(), 2);
    output(&mut helm(cluster.kubeconfig(), "uninstall --wait", "it".as_ref()).await?)?;

    let copy = crate::manifests::overlay("a", &["monitoring"])?;
    let mut deploy = our_xtask();
    deploy
        .env("KUBECONFIG", cluster.kubeconfig())
        .args(["deploy", "--timeout=1s", "--overlay"]);
    // No pod runs here.
    let said = output(deploy.arg(copy.path().join("mine"))).unwrap_err().to_string();
    assert!(
        said.contains(&format!("give it labels that match {selector}")),
        "{said}"
    );
    Ok(())
}
