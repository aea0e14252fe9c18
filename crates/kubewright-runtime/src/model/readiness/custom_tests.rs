//! The statuses that well-known projects write, cut down to what matters.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use super::custom::judge;
use super::schema::StatusSchema;
use super::verdict::Readiness;
use crate::model::KindInfo;

/// Each line has a kind, its verdict, and its status at generation 2. `Type=Status/Reason` is a condition, `field:value` is a
/// field, and `list>` in front puts either into a list's one item.
const CASES: &str = "
    Backup.velero.io                          waits
    Backup.velero.io                          waits  version:1
    Backup.velero.io                          waits  phase:New
    Backup.velero.io                          waits  phase:InProgress
    Backup.velero.io                          waits  phase:Finalizing
    Backup.velero.io                          fails  phase:PartiallyFailed
    Backup.velero.io                          fails  phase:FailedValidation
    Backup.velero.io                          ready  phase:Completed
    Backup.postgresql.cnpg.io                 waits  phase:started
    Backup.postgresql.cnpg.io                 waits  phase:running
    Backup.postgresql.cnpg.io                 fails  phase:walArchivingFailing
    Backup.postgresql.cnpg.io                 ready  phase:completed
    Cluster.postgresql.cnpg.io                ready  phase:Cluster_in_healthy_state Ready=True ContinuousArchiving=True
    Cluster.postgresql.cnpg.io                waits  phase:Failing_over Ready=True
    Certificate.cert-manager.io               waits  Ready=False/DoesNotExist Issuing=True
    Certificate.cert-manager.io               ready  Ready=True
    Kustomization.kustomize.toolkit.fluxcd.io waits  observedGeneration:-1
    Kustomization.kustomize.toolkit.fluxcd.io waits  Ready=True Reconciling=True
    Kustomization.kustomize.toolkit.fluxcd.io fails  Ready=False Stalled=True
    Kafka.kafka.strimzi.io                    waits  NotReady=True/Creating
    Kafka.kafka.strimzi.io                    ready  Warning=True Ready=True
    Prometheus.monitoring.coreos.com          waits  Available=Degraded Reconciled=True
    Prometheus.monitoring.coreos.com          ready  Available=True Reconciled=True
    ServiceMonitor.monitoring.coreos.com      ready
    ServiceMonitor.monitoring.coreos.com      waits  bindings>Accepted=False
    VirtualService.networking.istio.io        ready
    Elasticsearch.elasticsearch.k8s.elastic.co waits phase:Ready health:red
    Elasticsearch.elasticsearch.k8s.elastic.co waits phase:ApplyingChanges health:green
    Elasticsearch.elasticsearch.k8s.elastic.co ready phase:Ready health:green
    postgresql.acid.zalan.do                  fails  PostgresClusterStatus:UpdateFailed
    postgresql.acid.zalan.do                  ready  PostgresClusterStatus:Running
    PerconaXtraDBCluster.pxc.percona.com      waits  state:initializing
    PerconaXtraDBCluster.pxc.percona.com      fails  state:error
    PerconaXtraDBCluster.pxc.percona.com      ready  state:ready
    RabbitmqCluster.rabbitmq.com              waits  AllReplicasReady=False ClusterAvailable=True ReconcileSuccess=True
    RabbitmqCluster.rabbitmq.com              ready  AllReplicasReady=True ClusterAvailable=True ReconcileSuccess=True
    Backup.k8s.mariadb.com                    fails  Complete=True/JobFailed
    Backup.k8s.mariadb.com                    ready  Complete=True/JobComplete
    Role.iam.aws.crossplane.io                waits  Synced=True/ReconcileSuccess
    Role.iam.aws.crossplane.io                waits  Ready=True Synced=False/ReconcileError
    Role.iam.aws.crossplane.io                ready  Ready=True Synced=True/ReconcileSuccess
    ProviderConfig.aws.upbound.io             ready
    SealedSecret.bitnami.com                  ready  Synced=True
    Gateway.gateway.networking.k8s.io         waits  Accepted=True Programmed=Unknown/Pending
    Gateway.gateway.networking.k8s.io         waits  Accepted=True Programmed=True listeners>ResolvedRefs=False
    HTTPRoute.gateway.networking.k8s.io       waits  parents>Accepted=False
    HTTPRoute.gateway.networking.k8s.io       ready  parents>Accepted=True
    VolumeSnapshot.snapshot.storage.k8s.io    waits  readyToUse:false
    VolumeSnapshot.snapshot.storage.k8s.io    ready  readyToUse:true
    Rollout.argoproj.io                       waits  phase:Paused
    Rollout.argoproj.io                       ready  phase:Healthy Progressing=True/NewReplicaSetAvailable Available=True
    Workflow.argoproj.io                      waits  phase:Running
    Workflow.argoproj.io                      ready  phase:Succeeded Completed=True
    Jaeger.jaegertracing.io                   ready  phase:Running
    Cluster.cluster.x-k8s.io                  waits  phase:Provisioning Ready=True
    ScaledObject.keda.sh                      ready  Ready=True Active=False Fallback=False
    SolrCloud.solr.apache.org                 waits  replicas:3 readyReplicas:2
    SolrCloud.solr.apache.org                 ready  replicas:3 readyReplicas:3
    Thing.example.com                         waits  observedGeneration:2
    Thing.example.com                         waits  phase:Simmering
    Thing.example.com                         waits  DatabaseReady=True
    Thing.example.com                         fails  phase:Failed Ready=True
    Thing.example.com                         ready  lastBackupStatus:Failed state:Available
";

fn status<'a>(parts: impl Iterator<Item = &'a str>) -> Value {
    let mut status = Value::Null;
    for part in parts {
        let (holder, part) = match part.split_once('>') {
            Some((list, part)) => {
                status[list] = json!([{}]);
                (&mut status[list][0], part)
            }
            None => (&mut status, part),
        };
        if let Some((field, value)) = part.split_once(':') {
            holder[field] = value.parse().unwrap_or_else(|_| value.replace('_', " ").into());
            continue;
        }
        let (type_, rest) = part.split_once('=').unwrap();
        let (value, reason) = rest.split_once('/').unwrap_or((rest, ""));
        let mut conditions = holder["conditions"].as_array().cloned().unwrap_or_default();
        conditions.push(json!({"type": type_, "status": value, "reason": reason}));
        holder["conditions"] = conditions.into();
    }
    status
}

fn check(kind: &str, schema: StatusSchema, status: Value, expected: &str) {
    let facts = serde_json::from_value(json!({"metadata": {"generation": 2}, "status": status})).unwrap();
    let verdict = judge(kind, schema, &facts);
    let found = match verdict {
        Readiness::Ready => "ready",
        Readiness::Progressing(_) => "waits",
        Readiness::Failed(_) => "fails",
    };
    assert_eq!(found, expected, "{kind} with {status}: {verdict:?}");
}

#[test]
fn well_known_kinds_are_ready_only_when_they_say_so() {
    for line in CASES.trim().lines() {
        let mut parts = line.split_whitespace();
        let (kind, expected) = (parts.next().unwrap(), parts.next().unwrap());
        check(kind, StatusSchema::OPEN, status(parts), expected);
    }
}

#[test]
fn a_report_about_an_earlier_spec_counts_neither_way() {
    let earlier = |type_| json!({"conditions": [{"type": type_, "status": "True", "observedGeneration": 1}]});
    for status in [
        earlier("Ready"),
        earlier("Available"),
        earlier("Stalled"),
        json!({"parents": [earlier("Accepted")]}),
        json!({"observedGeneration": "1", "phase": "Healthy"}),
        json!({"observedGeneration": 1, "phase": "Failed"}),
    ] {
        check("Thing.example.com", StatusSchema::OPEN, status, "waits");
    }
}

/// What an API server's document says of a kind with these fields at its top.
fn schema(fields: Value, has_subresource: bool) -> StatusSchema {
    let kinds = json!([{"group": "", "version": "v1", "kind": "ConfigMap"}]);
    let path = if has_subresource {
        "/configmaps/{name}/status"
    } else {
        "/others/{name}/status"
    };
    let schemas = json!({"a": {"x-kubernetes-group-version-kind": kinds, "properties": fields}, "b": {}});
    let document = json!({"paths": {path: {}}, "components": {"schemas": schemas}});
    StatusSchema::from_open_api(&document.to_string(), &KindInfo::of::<ConfigMap>()).unwrap()
}

#[test]
fn the_schema_says_what_there_is_to_wait_for() {
    let with = |fields| schema(json!({"status": {"type": "object", "properties": fields}}), false);
    let free_form = json!({"status": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let (url, running) = (|| json!({"url": "a"}), || json!({"phase": "Running"}));
    for (schema, status, expected) in [
        (schema(json!({"spec": {}}), false), Value::Null, "ready"),
        (
            schema(json!({"status": {"type": "object"}}), true),
            Value::Null,
            "ready",
        ),
        (schema(json!({}), true), Value::Null, "waits"),
        (schema(free_form, false), url(), "waits"),
        (StatusSchema::Unknown, Value::Null, "waits"),
        (with(json!({"url": {}})), json!({}), "waits"),
        (with(json!({"url": {}})), url(), "ready"),
        (with(json!({"url": {}, "conditions": {}})), url(), "waits"),
        (with(json!({"url": {}, "completionTime": {}})), url(), "waits"),
        (with(json!({"phase": {}})), running(), "ready"),
        (with(json!({"phase": {}, "finishedAt": {}})), running(), "waits"),
        (
            with(json!({"phase": {"enum": ["Running", "Succeeded"]}})),
            running(),
            "waits",
        ),
    ] {
        check("Thing.example.com", schema, status, expected);
    }
}
