"""One namespace of Loads with the operator `wide`, and what a piece of work there costs."""

from __future__ import annotations

import json
import os
import re
import subprocess
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from cluster import HOST, Audit, Cluster, Failure, Json, Process, dig, free_ports, parallel
from watching import follow, until

LOADS = "/apis/bench.example.com/v1"


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    requests: int
    peak_mib: float
    passes: int | None = None


@dataclass
class Rig:
    """Where the benchmark runs, and what it runs."""

    cluster: Cluster
    audit: Audit
    wide: Path
    reference: Path
    xtask: Path
    distant_kubeconfig: Path

    def requests(self) -> int:
        return sum(self.audit.read().values())

    def command(self, words: list[str | Path], env: dict[str, str], status: int = 0) -> Cost:
        """The cost of a command, and of those that it runs."""
        log = self.cluster.directory / "command.log"
        environment = os.environ | {"KUBECONFIG": str(self.cluster.kubeconfig)} | env
        requests, started = self.requests(), time.monotonic()
        # A child's peak memory begins at its parent's, so the small program `time` is its parent.
        timed = ["/usr/bin/time", "--quiet", "--format=\n%U %S %M", *words]
        with log.open("wb") as out:
            ended = subprocess.run(timed, env=environment, stdout=out, stderr=out, check=False)
        seconds, output = time.monotonic() - started, log.read_text()
        if ended.returncode != status:
            raise Failure(f"{words} ended with {ended.returncode}: {output[-1500:]}")
        user, system, peak_kib = map(float, output.splitlines()[-1].split())
        return Cost(seconds, user + system, self.requests() - requests, peak_kib / 1024)


class Scene:
    def __init__(self, rig: Rig, stack: ExitStack, feature: str) -> None:
        self.rig, self.cluster, self.stack = rig, rig.cluster, stack
        self.namespace = f"wide-{os.urandom(4).hex()}"
        self.cluster.create_namespace(self.namespace)
        stack.callback(self.cluster.request, "DELETE", f"{LOADS}/namespaces/{self.namespace}/loads")
        self.environment = {"FEATURE": feature, "KUBECONFIG": str(self.cluster.kubeconfig)}
        self.flags = [f"--namespace={self.namespace}"]
        (self.metrics_port,) = free_ports(1)
        # By their paths.
        self.loads: dict[str, Json] = {}
        self.lock = threading.Lock()
        follow(stack, self.cluster, f"{LOADS}/loads", self.on_event)

    def on_event(self, change: str, load: Json) -> None:
        metadata = load["metadata"]
        if metadata["namespace"].startswith(self.namespace):
            path = f"{LOADS}/namespaces/{metadata['namespace']}/loads/{metadata['name']}"
            with self.lock:
                self.loads[path] = load
                if change == "DELETED":
                    del self.loads[path]

    def path(self, resource: str, name: str = "") -> str:
        return f"/api/v1/namespaces/{self.namespace}/{resource}/{name}".rstrip("/")

    def create_loads(self, namespaces: list[str], children: int) -> None:
        """One for each item of `namespaces`."""

        def create(index: int) -> None:
            load = {
                "apiVersion": "bench.example.com/v1",
                "kind": "Load",
                "metadata": {"name": f"load-{index}"},
                "spec": {"value": "first", "children": children},
            }
            self.cluster.request("POST", f"{LOADS}/namespaces/{namespaces[index]}/loads", load)

        parallel(create, range(len(namespaces)), 4)
        until("the Loads", lambda: len(self.loads) == len(namespaces))

    def start(self) -> None:
        listeners = ["--health-probe-bind-address=0", f"--metrics-bind-address={self.address()}"]
        command = [str(self.rig.wide), *self.flags, *listeners]
        self.operator = Process(command, self.cluster.directory / "wide.log", self.environment)
        self.stack.callback(self.operator.stop)

    def address(self) -> str:
        return f"{HOST}:{self.metrics_port}"

    def wait_for_all(self, holds: Callable[[Json], object]) -> None:
        def is_done() -> bool:
            self.operator.check()
            with self.lock:
                return all(map(holds, self.loads.values()))

        try:
            until("the Loads", is_done)
        except Failure as error:
            late = next(load for load in list(self.loads.values()) if not holds(load))
            raise Failure(f"{error}; one has {json.dumps(late.get('status'))}") from error

    def wait_until_ready(self) -> None:
        self.wait_for_all(is_ready)

    def edit_all(self, spec: Json) -> None:
        def edit(path: str) -> int:
            return int(self.cluster.patch(path, {"spec": spec})["metadata"]["generation"])

        generation = max(parallel(edit, list(self.loads), 4))
        self.wait_for_all(lambda load: load["metadata"]["generation"] == generation)

    def delete_all(self) -> None:
        parallel(lambda path: self.cluster.request("DELETE", path), list(self.loads), 4)
        self.wait_for_all(lambda _: False)

    def cost_of(self, work: Callable[[], None]) -> Cost:
        """Of the operator, from its start until `work` returns."""
        requests, started = self.rig.requests(), time.monotonic()
        self.start()
        work()
        seconds, cpu = time.monotonic() - started, self.operator.cpu()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        metrics = opener.open(f"http://{self.address()}/metrics").read().decode()
        passes = re.findall(r"^controller_runtime_reconcile_total\S* (\d+)", metrics, re.MULTILINE)
        peak = self.operator.memory()["peak_rss_mib"]
        return Cost(seconds, cpu, self.rig.requests() - requests, peak, sum(map(int, passes)))


def is_observed(load: Json) -> bool:
    return bool(dig(load, "status", "observedGeneration") == load["metadata"]["generation"])


def is_ready(load: Json) -> bool:
    conditions = dig(load, "status", "conditions") or []
    return is_observed(load) and any(
        it["type"] == "Ready" and it["status"] == "True" for it in conditions
    )
