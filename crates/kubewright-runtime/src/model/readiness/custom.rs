//! The rules for another project's kind. It is ready if something in its status says so, and nothing says otherwise.

use serde_json::Value;

use super::conditions::Conditions;
use super::facts::{Facts, text};
use super::phase::{self, Meaning, PhaseField};
use super::schema::{END_TIMES, FLAGS, READY_COUNTS, StatusSchema};
use super::verdict::Readiness::{self, Failed, Progressing, Ready};

/// Kinds and groups that have a status, which their controllers write only if asked to, or only once the object is in use.
const SELDOM_WRITTEN: [&str; 17] = [
    "AlertmanagerConfig.monitoring.coreos.com",
    "PodMonitor.monitoring.coreos.com",
    "Probe.monitoring.coreos.com",
    "PrometheusRule.monitoring.coreos.com",
    "ScrapeConfig.monitoring.coreos.com",
    "ServiceMonitor.monitoring.coreos.com",
    "extensions.istio.io",
    "networking.istio.io",
    "security.istio.io",
    "telemetry.istio.io",
    "AppProject.argoproj.io",
    "CronWorkflow.argoproj.io",
    "CiliumClusterwideNetworkPolicy.cilium.io",
    "CiliumNetworkPolicy.cilium.io",
    "ClusterTriggerAuthentication.keda.sh",
    "TriggerAuthentication.keda.sh",
    "SecretProviderClass.secrets-store.csi.x-k8s.io",
];

/// A kind whose name ends so is work that comes to an end, unless it is a schedule for such work.
const WORK: [&str; 11] = [
    "Backup",
    "Build",
    "Experiment",
    "Job",
    "Migration",
    "Restore",
    "Run",
    "Snapshot",
    "Task",
    "Upgrade",
    "Workflow",
];

/// `kind` has its group, as in `Backup.velero.io`.
pub(super) fn judge(kind: &str, schema: StatusSchema, facts: &Facts) -> Readiness {
    let status = &facts.status;
    let conditions = Conditions::of(facts);
    if facts.is_stale(status) || conditions.are_stale() {
        return Readiness::stale();
    }
    let has_ready = conditions.has_ready();
    let phases = phase::all(status, has_ready);
    let has_an_end = is_work(kind) || matches!(schema, StatusSchema::Status { has_an_end: true, .. });
    let phase_that = |meaning| phases.iter().find(|phase| phase.meaning == meaning);
    let objection = conditions
        .failure()
        .or_else(|| phase_that(Meaning::Failed).map(|phase| Failed(describe(phase, status))))
        .or_else(|| conditions.objection())
        .or_else(|| phase_that(Meaning::Unready).map(|phase| Progressing(describe(phase, status))))
        .or_else(|| {
            let unfinished = phase_that(Meaning::Running).filter(|_| has_an_end)?;
            Some(Readiness::awaiting(&format!(
                "{}, and it has not completed",
                describe(unfinished, status)
            )))
        });
    if let Some(objection) = objection {
        return objection;
    }
    if has_ready {
        return Ready;
    }
    if let Some(unknown) = phase_that(Meaning::Unknown) {
        return Readiness::awaiting(&format!(
            "{}, which is not known to mean ready",
            describe(unknown, status)
        ));
    }
    if let Some(objection) = reported_error(status)
        .or_else(|| lowered_flag(status))
        .or_else(|| missing_replicas(facts))
    {
        return Progressing(objection);
    }
    let has_evidence = !phases.is_empty()
        || conditions.have_evidence(has_an_end)
        || FLAGS.iter().any(|flag| status[flag] == true)
        || (!has_an_end && conditions.is_empty() && READY_COUNTS.iter().any(|count| status[count].is_i64()));
    if has_evidence || is_seldom_written(kind, facts) {
        return Ready;
    }
    without_evidence(schema, status, has_an_end)
}

fn without_evidence(schema: StatusSchema, status: &Value, has_an_end: bool) -> Readiness {
    let is_blank = |value: &Value| value.is_null() || value.as_object().is_some_and(|it| it.is_empty());
    let has_ended = END_TIMES.iter().any(|time| !status[time].is_null());
    match schema {
        StatusSchema::NoStatus => Ready,
        StatusSchema::Unknown if is_blank(status) => {
            Readiness::awaiting("it has no status, and the API server has not said whether its kind has one")
        }
        _ if is_blank(status) => Readiness::awaiting("its controller has not written its status yet"),
        // It has said all that it can.
        StatusSchema::Status { has_signs: false, .. } if has_ended || !has_an_end => Ready,
        _ => Readiness::awaiting("its status has no condition or phase that says that it is ready"),
    }
}

fn is_work(kind: &str) -> bool {
    let name = kind.split('.').next().unwrap_or(kind);
    let is_a_schedule = ["Cron", "Scaled", "Schedule"].iter().any(|it| name.contains(it));
    !is_a_schedule && WORK.iter().any(|it| name.ends_with(it))
}

fn is_seldom_written(kind: &str, facts: &Facts) -> bool {
    let (name, group) = kind.split_once('.').unwrap_or_default();
    let is_crossplane = group.ends_with(".crossplane.io") || group.ends_with(".upbound.io");
    SELDOM_WRITTEN.contains(&kind)
        || SELDOM_WRITTEN.contains(&group)
        || (is_crossplane && name.ends_with("ProviderConfig"))
        || (kind == "HelmRepository.source.toolkit.fluxcd.io" && facts.spec.r#type == "oci")
}

fn describe(phase: &PhaseField<'_>, status: &Value) -> String {
    let cause = error_of(status).or_else(|| text(&status["message"]));
    let cause = cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
    format!("its {} is `{}`{cause}", phase.field, phase.word)
}

fn error_of(status: &Value) -> Option<&str> {
    let fields = ["failureMessage", "failureReason", "error"];
    fields
        .iter()
        .find_map(|field| text(&status[field]).or_else(|| text(&status[field]["message"])))
}

/// This is no failure, as some controllers try again, such as that of snapshots.
fn reported_error(status: &Value) -> Option<String> {
    error_of(status).map(|error| format!("it reports an error: {error}"))
}

fn lowered_flag(status: &Value) -> Option<String> {
    let flag = FLAGS.iter().find(|flag| status[flag] == false)?;
    Some(format!("its status has `{flag}: false`"))
}

fn missing_replicas(facts: &Facts) -> Option<String> {
    let wanted = facts
        .spec
        .replicas
        .as_i64()
        .or_else(|| facts.status["replicas"].as_i64());
    let mut counts = READY_COUNTS.iter().chain(&["updatedReplicas"]);
    counts.find_map(|field| {
        let (count, wanted) = (facts.status[field].as_i64()?, wanted.unwrap_or(1));
        (count < wanted).then(|| {
            format!(
                "{count} of {wanted} replicas are {}",
                field.trim_end_matches("Replicas")
            )
        })
    })
}
