//! Says what a failed request means, and how to fix it.

use kube::core::Status;
use kube::core::response::StatusCause;
use serde::de::IgnoredAny;

use crate::model::{ApiError, ErrorClass, KindInfo, asked_delay, text};

/// `place` is the object's `namespace/name`, or the namespace of a list or watch.
pub(crate) fn describe_failure(verb: &str, kind: &KindInfo, place: Option<&str>, error: kube::Error) -> ApiError {
    let resource = kind.resource();
    let collection = matches!(verb, "list" | "watch");
    let attempt = match place {
        Some(namespace) if collection => format!("cannot {verb} {resource} in the namespace {namespace}"),
        Some(key) => format!("cannot {verb} {kind} {key}"),
        None => format!("cannot {verb} {resource}"),
    } + &kind.site_suffix();
    let status = match error {
        kube::Error::Api(status) => status,
        kube::Error::Service(source) if source.is::<ApiError>() => {
            let class = source
                .downcast_ref::<ApiError>()
                .map_or(ErrorClass::Unreachable, |error| error.class);
            return ApiError::new(class, format!("{attempt}: {source}"));
        }
        kube::Error::BuildRequest(source) => return ApiError::new(ErrorClass::Misuse, format!("{attempt}: {source}")),
        // The connection broke in the middle of an answer.
        other => return ApiError::new(ErrorClass::Unanswered, format!("{attempt}: {}", text::chain(&other))),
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
        403 if kind.site.is_none() && status.message.contains(" cannot ") && status.message.contains("User ") => {
            format!(
                "{}; install the operator's RBAC with `cargo xtask deploy`, or `kubectl apply -k deploy/overlays/default`",
                status.message
            )
        }
        404 if collection => format!(
            "the cluster does not serve {} {kind}; install its CRD (`kubectl apply -k crds` for the operator's own)",
            kind.api.api_version
        ),
        422 if !causes(&status).is_empty() => causes(&status).iter().map(summarize).collect::<Vec<_>>().join("; "),
        429 => format!("the API server answers 429: {}", status.message),
        // The server goes on to quote the value that does not fit.
        500 if kind.is_secret() => status.message.split(", got ").next().unwrap_or_default().to_owned(),
        _ => status.message.clone(),
    };
    let mut error = ApiError::new(classify(&status), format!("{attempt}: {detail}"));
    error.fields = causes(&status).iter().map(|cause| cause.field.clone()).collect();
    error.retry_after = asked_delay(&status);
    error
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
    let objection = objection(cause);
    wordings.iter().any(|wording| objection.contains(wording))
}

/// The server's own words, without the refused value. That comes first, and is a user's text.
fn objection(cause: &StatusCause) -> &str {
    let message = cause.message.as_str();
    if let Some(objection) = message.strip_prefix("Forbidden: ") {
        return objection;
    }
    let Some(rest) = message.strip_prefix("Invalid value: ") else {
        return "";
    };
    // The value is printed as JSON, or by older servers as Go source, which holds no colon with a space after it.
    let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => rest.get(values.byte_offset()..).unwrap_or_default(),
        _ => rest.rsplit(": ").next().unwrap_or_default(),
    }
}

/// Whether an objection can end without the object changing: a policy can be lifted, and a port can be freed.
fn may_pass(cause: &StatusCause) -> bool {
    cause.field.is_empty() || cause.reason == "InternalError" || objection(cause).contains("allocate")
}

fn classify(status: &Status) -> ErrorClass {
    let causes = causes(status);
    let is_from_a_webhook = status.message.starts_with("admission webhook");
    match status.code {
        403 if causes.iter().any(|cause| cause.reason == "NamespaceTerminating") => ErrorClass::NamespaceEnding,
        409 if causes.iter().any(|cause| cause.reason == "FieldManagerConflict") => ErrorClass::NotOwned,
        422 if causes.iter().any(|cause| cause.field == "metadata.uid") => ErrorClass::Refused(409),
        422 if !causes.is_empty() && causes.iter().all(is_immutable) => ErrorClass::Immutable,
        422 if !is_from_a_webhook && !causes.iter().all(may_pass) => ErrorClass::Invalid(422),
        413 => ErrorClass::Invalid(413),
        // This is how an apply refuses an unknown field, a wrong type, or two list items with one key.
        500 if status.message.starts_with("failed to create typed patch object") => ErrorClass::Invalid(500),
        code => ErrorClass::Refused(code),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn class_of(field: &str, message: &str) -> ErrorClass {
        let status = json!({"code": 422, "details": {"causes": [{"field": field, "message": message}]}});
        classify(&serde_json::from_value(status).unwrap())
    }

    #[test]
    fn only_the_servers_own_words_make_a_field_immutable() {
        for message in [
            r#"Invalid value: {"matchLabels":{"a":"b: c"}}: field is immutable"#,
            r#"Invalid value: v1.LabelSelector{MatchLabels:map[string]string{"a":"b"}}: field is immutable"#,
            "Forbidden: updates to statefulset spec for fields other than 'replicas' are forbidden",
        ] {
            assert_eq!(class_of("spec", message), ErrorClass::Immutable, "{message}");
        }
        for message in [
            r#"Invalid value: "not \": immutable": must be lowercase"#,
            r#"Unsupported value: "immutable": supported values: "Always""#,
            r#"Duplicate value: "immutable""#,
        ] {
            assert_eq!(class_of("spec", message), ErrorClass::Invalid(422), "{message}");
        }
    }

    #[test]
    fn a_taken_port_and_a_policys_denial_are_worth_retrying() {
        let taken = "Invalid value: 30000: provided port is already allocated";
        assert_eq!(class_of("spec.ports[0].nodePort", taken), ErrorClass::Refused(422));
        assert_eq!(
            class_of("", "ValidatingAdmissionPolicy 'a' denied request"),
            ErrorClass::Refused(422)
        );
    }
}
