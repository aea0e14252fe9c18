//! Finds the replica that has an object, by asking each that holds a Lease.
//!
//! It runs `explain` in their pods. A port-forward would need a token that the listener accepts, which a user with a client
//! certificate does not have.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, ListParams};
use kube::{Api, Client, ResourceExt};
use kubewright_internal::description::{CONTAINER, Names, is_dns_subdomain};
use kubewright_internal::explanation::Explanation;
use tokio::io::{AsyncRead, AsyncReadExt};
use tower::BoxError;

use crate::cli::Explain;
use crate::parts::Parts;

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) async fn ask(client: &Client, host: &str, operator: &Parts, args: &Explain) -> Result<Explanation, String> {
    let leases = leases(client, &operator.name).await;
    let leases = leases.map_err(|error| format!("cannot list the Leases of the cluster at {host}: {error}"))?;
    let holders = holders(&leases, &operator.name, &operator.domain);
    let each = holders.iter().map(async |(namespace, pod)| {
        let answer = tokio::time::timeout(PATIENCE, ask_pod(client, namespace, pod, args)).await;
        (format!("{namespace}/{pod}"), answer.map_err(BoxError::from).flatten())
    });
    let mut refusals = Vec::new();
    for (pod, answer) in join_all(each).await {
        match answer {
            Ok(answer) if answer.leading => {
                eprintln!("The pod {pod} in the cluster at {host} answers:");
                return Ok(answer);
            }
            Ok(_) => refusals.push(format!("{pod}: it is standing by")),
            Err(error) => refusals.push(format!("{pod}: {error}")),
        }
    }
    Err(if refusals.is_empty() {
        format!(
            "no {} runs on this machine, and none holds a Lease in the cluster at {host}; check the context and the operator's pods, or give --url",
            operator.name
        )
    } else {
        format!(
            "no replica in the cluster at {host} can explain it:\n  {}",
            refusals.join("\n  ")
        )
    })
}

async fn leases(client: &Client, operator: &str) -> kube::Result<Vec<Lease>> {
    // Every node has a Lease there.
    let params = ListParams::default().fields("metadata.namespace!=kube-node-lease");
    match Api::all(client.clone()).list(&params).await {
        Err(kube::Error::Api(status)) if status.code == 403 => {}
        listed => return Ok(listed?.items),
    }
    let within = async |namespace: &str| Api::namespaced(client.clone(), namespace).list(&params).await;
    match (
        within(&Names(operator).namespace()).await,
        within(client.default_namespace()).await,
    ) {
        (Err(error), Err(_)) => Err(error),
        (usual, current) => Ok(usual.into_iter().chain(current).flatten().collect()),
    }
}

/// The namespaces and names of the pods that lead, or have a shard or a seat. An identity starts with its pod's name.
fn holders(leases: &[Lease], operator: &str, domain: &str) -> BTreeSet<(String, String)> {
    let is_ours = |lease: &&Lease| {
        let says_so = lease
            .annotations()
            .get(&format!("{domain}/operator"))
            .is_some_and(|it| it == operator);
        says_so || lease.name_any().split('.').next() == Some(operator)
    };
    let pod = |lease: &Lease| {
        let name = lease.spec.as_ref()?.holder_identity.as_ref()?.split('_').next()?;
        Some((lease.namespace()?, name.to_owned())).filter(|_| is_dns_subdomain(name))
    };
    leases.iter().filter(is_ours).filter_map(pod).collect()
}

async fn ask_pod(client: &Client, namespace: &str, pod: &str, args: &Explain) -> Result<Explanation, BoxError> {
    let command = ["/operator", "explain", "--format=json", "--", &args.kind, &args.object];
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let mut process = pods
        .exec(pod, command, &AttachParams::default().container(CONTAINER))
        .await?;
    let (answer, complaint) = tokio::try_join!(read(process.stdout()), read(process.stderr()))?;
    let unexplained = |_| match complaint.trim().trim_start_matches("error: ") {
        "" => "`/operator explain` gives no answer there".into(),
        complaint => complaint.into(),
    };
    serde_json::from_str(&answer).map_err(unexplained)
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> std::io::Result<String> {
    let mut text = String::new();
    if let Some(mut stream) = stream {
        stream.read_to_string(&mut text).await?;
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_leader_each_shard_and_each_seat_is_asked_once() {
        let lease = |name: &str, holder: &str, operator: &str| {
            let metadata = json!({"namespace": "n", "name": name, "annotations": {"a.b/operator": operator}});
            serde_json::from_value(json!({"metadata": metadata, "spec": {"holderIdentity": holder}})).unwrap()
        };
        let leases = [
            lease("op", "op-1_x_slots", "op"),
            lease("op.slots.seat-0", "op-1_x_slots.y", ""),
            lease("op.blue", "op-blue-1_x", "op"),
            lease("renamed", "op-2_x", "op"),
            lease("op.released", "", "op"),
            lease("op.odd", "../../secrets_x", "op"),
            lease("opera", "opera-1_x", "opera"),
        ];
        let pods = Vec::from_iter(holders(&leases, "op", "a.b").into_iter().map(|(_, pod)| pod));
        assert_eq!(pods, ["op-1", "op-2", "op-blue-1"]);
    }
}
