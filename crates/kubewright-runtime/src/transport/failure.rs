//! Says what a failed request means, and how to fix it.

use kube::core::Status;
use kube::core::response::StatusCause;

use crate::model::{ApiError, Class, KindInfo, text};

/// `place` is the object's `namespace/name`, or the namespace of a list or watch.
pub(crate) fn describe_failure(verb: &str, kind: &KindInfo, place: Option<&str>, error: kube::Error) -> ApiError {
    let resource = kind.resource();
    let collection = matches!(verb, "list" | "watch");
    let attempt = match place {
        Some(namespace) if collection => format!("cannot {verb} {resource} in the namespace {namespace}"),
        Some(key) => format!("cannot {verb} {kind} {key}"),
        None => format!("cannot {verb} {resource}"),
    };
    let status = match error {
        kube::Error::Api(status) => status,
        kube::Error::Service(source) if source.is::<ApiError>() => {
            let class = source
                .downcast_ref::<ApiError>()
                .map_or(Class::Unreachable, |error| error.class);
            return ApiError::new(class, format!("{attempt}: {source}"));
        }
        kube::Error::BuildRequest(source) => return ApiError::new(Class::Misuse, format!("{attempt}: {source}")),
        other => return ApiError::new(Class::Unreachable, format!("{attempt}: {}", text::chain(&other))),
    };
    let detail = match status.code {
        401 => "the API server does not accept our credentials; check the kubeconfig or the ServiceAccount".to_owned(),
        // The server goes on to list every rule of the role.
        403 if status
            .message
            .contains("is attempting to grant RBAC permissions not currently held") =>
        {
            "the operator may give only the rights that it has; let it bind the role, as in \
             `setup.grant(Grant::of::<ClusterRole>([\"bind\"]).named([\"view\"]))`, or grant it `escalate` to write one"
                .to_owned()
        }
        403 if status.message.contains(" cannot ") && status.message.contains("User ") => format!(
            "{}; install the operator's RBAC with `cargo xtask deploy`, or `kubectl apply -k deploy/overlays/default`",
            status.message
        ),
        404 if collection => format!(
            "the cluster does not serve {} {kind}; install its CRD (`kubectl apply -k crds` for the operator's own)",
            kind.api.api_version
        ),
        422 if !causes(&status).is_empty() => causes(&status).iter().map(summarize).collect::<Vec<_>>().join("; "),
        _ => status.message.clone(),
    };
    ApiError::new(classify(&status), format!("{attempt}: {detail}"))
}

fn causes(status: &Status) -> &[StatusCause] {
    status.details.as_ref().map_or(&[], |details| &details.causes)
}

/// The server prints the whole refused value, which for a pod template is kilobytes and can hold secrets.
fn summarize(cause: &StatusCause) -> String {
    if is_immutable(cause) && cause.reason != "FieldValueForbidden" {
        format!("{} cannot be changed", cause.field)
    } else {
        let first_line = cause.message.lines().next().unwrap_or_default();
        format!("{}: {}", cause.field, text::truncate(first_line, 400))
    }
}

/// The API has no code for an immutable field, only these wordings.
fn is_immutable(cause: &StatusCause) -> bool {
    let wordings = [
        "immutable",
        "may not change",
        "may not be changed",
        "cannot change",
        "updates to ",
    ];
    wordings.iter().any(|wording| cause.message.contains(wording))
}

/// A 422 that is not singled out here is retried, since a policy can be lifted and a port can be freed without the object changing.
fn classify(status: &Status) -> Class {
    let causes = causes(status);
    match status.code {
        409 if causes.iter().any(|cause| cause.reason == "FieldManagerConflict") => Class::Stranger,
        422 if causes.iter().any(|cause| cause.field == "metadata.uid") => Class::Refused(409),
        422 if !causes.is_empty() && causes.iter().all(is_immutable) => Class::Immutable,
        422 if causes.iter().any(|cause| cause.field == "metadata.name") => Class::Invalid,
        code => Class::Refused(code),
    }
}
