use kubewright_test::{Cluster, Result};

use super::*;

#[tokio::test]
async fn embedded_labels_nodes_from_the_programs_own_state() -> Result<()> {
    let cluster = Cluster::start().await?;
    let inventory = Inventory::default();
    let sandbox = cluster.sandbox().await?;
    for (name, labels) in [
        ("a", json!({})),
        ("b", json!({})),
        ("vm", json!({"example.com/virtual": ""})),
    ] {
        sandbox
            .apply_yaml(
                &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}).to_string(),
            )
            .await?;
    }
    let move_to = |node: &str, rack: &str| inventory.write().insert(node.into(), rack.into());
    let rack = |node: &Node| node.labels().get("example.com/rack").cloned();
    let wait =
        async |name: &str, wanted: Option<&str>| sandbox.wait_for(name, |node| rack(node).as_deref() == wanted).await;
    for node in ["a", "b", "vm"] {
        move_to(node, "r1");
    }
    let (runtime, trigger) = runtime(&inventory, "racks-system");
    let client = cluster.client_for("racks", &runtime).await?;
    let monitor = runtime.monitor();
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let running = tokio::spawn(runtime.run(client, async { drop(stopped.await) }));
    monitor.synced().await;
    wait("a", Some("r1")).await?;
    wait("b", Some("r1")).await?;
    assert!(monitor.is_leader());

    // The filter drops a's change, and the request in another namespace is not seen. The mapper then wakes only b.
    move_to("a", "r2");
    move_to("b", "r2");
    sandbox
        .patch::<Node>("a", json!({"metadata": {"annotations": {"note": "x"}}}))
        .await?;
    for (namespace, node) in [(sandbox.name(), "a"), ("racks-system", "b")] {
        let metadata = json!({"namespace": namespace, "name": "r", "labels": {"example.com/refresh": ""}});
        sandbox
            .apply_yaml(
                &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {node: ""}}).to_string(),
            )
            .await?;
    }
    wait("b", Some("r2")).await?;
    wait("a", Some("r1")).await?;
    sandbox
        .patch::<Node>("a", json!({"metadata": {"labels": {"example.com/rack": null}}}))
        .await?;
    wait("a", Some("r2")).await?;

    inventory.write().remove("a");
    trigger.wake_all();
    wait("a", None).await?;
    wait("vm", None).await?;
    drop(stop);
    running.await??;
    assert!(!monitor.is_leader());
    Ok(())
}
