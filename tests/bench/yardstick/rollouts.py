"""Kubernetes' own workload controllers, and a stand-in for the kubelet."""

from __future__ import annotations

import heapq
import json
import random
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from cluster import HOST, Cluster, Failure, Json, Process
from watching import follow

READY = {"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}


def kubeconfig(cluster: Cluster, user: str, port: int) -> Path:
    server = {"server": f"https://{HOST}:{port}", "certificate-authority": str(cluster.certificate)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "bench", "cluster": server}],
        "users": [{"name": user, "user": {"token": cluster.tokens[user]}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": user}}],
        "current-context": "bench",
    }
    path = cluster.directory / f"kubeconfig-{user}-{port}"
    path.write_text(json.dumps(config))
    return path


def start_rollouts(stack: ExitStack, cluster: Cluster, seconds: tuple[float, float]) -> None:
    """Until `stack` ends, Deployments roll out. Each pod is ready after a time in `seconds`."""
    command = [
        str(cluster.binaries / "kube-controller-manager"),
        f"--kubeconfig={kubeconfig(cluster, 'admin', cluster.port)}",
        "--controllers=deployment,replicaset,serviceaccount",
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=500",
        "--kube-api-burst=500",
    ]
    stack.callback(Process(command, cluster.directory / "kube-controller-manager.log").stop)
    rng, lock, stopped = random.Random(1), threading.Lock(), threading.Event()
    stack.callback(stopped.set)
    starting: list[tuple[float, str]] = []

    def on_event(change: str, pod: Json) -> None:
        if change == "ADDED":
            path = "/api/v1/namespaces/{namespace}/pods/{name}/status".format(**pod["metadata"])
            with lock:
                heapq.heappush(starting, (time.monotonic() + rng.uniform(*seconds), path))

    def run_pods() -> None:
        while not stopped.wait(0.02):
            while starting and starting[0][0] <= time.monotonic():
                with lock:
                    _, path = heapq.heappop(starting)
                # The pod may have been deleted, or the server stopped.
                with suppress(Failure, OSError):
                    cluster.patch(path, {"status": {"phase": "Running", "conditions": [READY]}})

    follow(stack, cluster, "/api/v1/pods", on_event)
    threading.Thread(target=run_pods, daemon=True).start()
