//! What a run leaves behind, in a form that two runs can be compared in.

use std::borrow::Cow;
use std::collections::BTreeSet;

use kube::Client;
use kubewright_internal::json::{differences, drop_nulls, edit_strings, entries};
use serde_json::{Value, json};

use crate::Result;
use crate::options::Options;

/// The fields that differ between any two runs, as JSON pointers.
const INCIDENTAL: [&str; 15] = [
    "/metadata/creationTimestamp",
    "/metadata/deletionTimestamp",
    "/metadata/generation",
    "/metadata/managedFields",
    "/metadata/resourceVersion",
    "/metadata/annotations/deployment.kubernetes.io~1revision",
    "/spec/clusterIP",
    "/spec/clusterIPs",
    "/spec/healthCheckNodePort",
    // These follow from a generated password.
    "/metadata/annotations/checksum~1secrets",
    "/metadata/labels/controller-revision-hash",
    "/spec/template/metadata/annotations/checksum~1secrets",
    // These follow from the way in which a claim came by its volume.
    "/metadata/annotations/volume.beta.kubernetes.io~1storage-provisioner",
    "/metadata/annotations/volume.kubernetes.io~1storage-provisioner",
    "/spec/volumeName",
];

pub(super) async fn request(client: &Client, method: http::Method, path: &str) -> Result<Option<Value>> {
    match client
        .request(
            http::Request::builder()
                .method(method)
                .uri(format!("{path}?propagationPolicy=Background"))
                .body(Vec::new())?,
        )
        .await
    {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        answer => Ok(Some(answer?)),
    }
}

/// The objects that exist at these paths, by kind and name, with `namespace` and every uid blanked out.
pub(super) async fn read(client: &Client, paths: &BTreeSet<String>, operator: &str, domain: &str) -> Result<Value> {
    let mut state = json!({});
    for path in paths {
        let Some(mut object) = request(client, http::Method::GET, path).await? else {
            continue;
        };
        let managers = object["metadata"]["managedFields"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        let is_ours = |entry: &Value| {
            entry["manager"]
                .as_str()
                .is_some_and(|name| name.starts_with(&format!("{operator}/")))
        };
        // Other controllers' timing is not the operator's doing.
        if !managers
            .iter()
            .any(|entry| entry["subresource"] == "status" && is_ours(entry))
        {
            object["status"] = Value::Null;
        }
        let hash = format!("/metadata/annotations/{domain}~1applied-hash");
        let declared = format!("/metadata/annotations/{domain}~1declared");
        // The index of the notes counts their writes. The notes themselves are compared.
        let notes = format!("/metadata/annotations/{domain}~1notes");
        for pointer in INCIDENTAL.into_iter().chain([&*hash, &*declared, &*notes]) {
            object.pointer_mut(pointer).map(Value::take);
        }
        // A generated password differs each time, and no value may be shown.
        if object["kind"] == "Secret" {
            object
                .get_mut("data")
                .and_then(Value::as_object_mut)
                .into_iter()
                .flatten()
                .for_each(|(_, value)| *value = "***".into());
        }
        drop_nulls(&mut object);
        let [kind, namespace, name] =
            ["/kind", "/metadata/namespace", "/metadata/name"].map(|it| object.pointer(it).and_then(Value::as_str));
        let name = format!(
            "{} {}{}",
            kind.unwrap_or_default(),
            namespace.map(|it| format!("{it}/")).unwrap_or_default(),
            name.unwrap_or_default()
        );
        state[name] = object;
    }
    blank_origins(&mut state);
    Ok(state)
}

/// The kit marks each claim with the start of its uid, and notes those on the Target, as in `0=1f2e3d4c`.
fn blank_origins(state: &mut Value) {
    let marks = entries(state).filter_map(|(_, object)| object["metadata"]["annotations"]["data/origin"].as_str());
    for origin in Vec::from_iter(marks.map(str::to_owned)) {
        // A whole uid is blanked later, which needs it unchanged.
        edit_strings(state, &mut |text| match text == origin {
            true => Cow::Owned("UID".to_owned()),
            false => Cow::Owned(text.replace(&format!("={origin}"), "=UID")),
        });
    }
}

pub(super) fn normalize(value: &Value, namespace: &str) -> Value {
    let kept = |(name, _): &(&String, &Value)| !["lastTransitionTime", "nodePort"].contains(&name.as_str());
    match value {
        Value::String(text) => blank(text, namespace).into(),
        Value::Array(all) => {
            let mut all: Vec<Value> = all.iter().map(|item| normalize(item, namespace)).collect();
            // Conditions are in the order in which they first appeared, which means nothing.
            if all
                .iter()
                .all(|item| item["type"].is_string() && item["status"].is_string())
            {
                all.sort_by_key(|condition| condition["type"].to_string());
            }
            all.into()
        }
        Value::Object(all) => all
            .iter()
            .filter(kept)
            .map(|(name, it)| (blank(name, namespace), normalize(it, namespace)))
            .collect(),
        other => other.clone(),
    }
}

fn blank(text: &str, namespace: &str) -> String {
    let is_uid = |word: &&str| word.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let uids = text.split(|c: char| !c.is_ascii_hexdigit() && c != '-').filter(is_uid);
    uids.fold(text.replace(namespace, "SANDBOX"), |text, uid| text.replace(uid, "UID"))
}

/// One line for each difference, except at the paths that are ignored.
pub(super) fn compare(clean: &Value, found: &Value, options: &Options) -> Vec<String> {
    let all = differences(clean, found)
        .into_iter()
        .filter(|it| !options.ignores(&it.path));
    let each = all.map(|it| match (&it.old, &it.new) {
        (Value::Null, new) => format!("{} is extra: {:.200}", it.path, new.to_string()),
        (_, Value::Null) => format!("{} is missing", it.path),
        (old, new) => {
            format!(
                "{} is {:.200}, and was {:.200} in the clean run",
                it.path,
                new.to_string(),
                old.to_string()
            )
        }
    });
    each.collect()
}
