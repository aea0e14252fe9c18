"""The phases of a run, and what each one measures."""

from __future__ import annotations

import math
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from cluster import Audit, Cluster, Failure, Json, Process, parallel
from contract import NAMESPACE, Mirror, app_name, url
from varied import webapp

WRITE_VERBS = {"create", "update", "patch", "delete", "deletecollection"}
OPTIONAL_PHASES = ("quiet", "latency", "repair", "restart", "restarts", "noise", "shards")
QUIET_SECONDS = 15
SETTLE_SECONDS = 2.0
REPAIR_SECONDS = 30
RESTART_CHANGES = 9
NOISE_COUNT, NOISE_BYTES = 2000, 20_000


def percentile(samples: list[float], fraction: float) -> float:
    return sorted(samples)[math.ceil(fraction * len(samples)) - 1]


@dataclass
class Mark:
    """Counters at the start of a measurement."""

    cpu: float
    server_cpu: float
    requests: Counter[str]


class Bench:
    """The phases of a run. Each public phase returns its figures."""

    def __init__(self, cluster: Cluster, command: list[str], crd: Path, count: int) -> None:
        self.cluster, self.command, self.count = cluster, command, count
        self.timeout = 120 + count / 5
        self.process: Process | None = None
        cluster.request(
            "POST",
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            crd.read_bytes(),
            "application/yaml",
        )
        cluster.create_namespace(NAMESPACE)
        cluster.wait_for_path(url("webapps"))
        self.audit = Audit(cluster.audit_log)
        self.mirror = Mirror(cluster)

    @property
    def operator(self) -> Process:
        assert self.process is not None
        return self.process

    def start_operator(self) -> Mark:
        """Starts the operator and returns once it is watching WebApps."""
        self.stop_operator()
        mark = Mark(0, self.cluster.cpu(), self.audit.read())
        env = {"KUBECONFIG": str(self.cluster.kubeconfig)}
        self.process = Process(self.command, self.cluster.directory / "operator.log", env)
        watch = "watch webapps 200"
        self.wait("a watch on WebApps", lambda: self.audit.read()[watch] > mark.requests[watch])
        return mark

    def stop_operator(self) -> None:
        process, self.process = self.process, None
        if process:
            process.stop(grace=5)

    def wait(self, what: str, done: Callable[[], object], timeout: float | None = None) -> None:
        limit = timeout or self.timeout
        deadline = time.monotonic() + limit
        with self.mirror.changed:
            while not done():
                if self.process:
                    self.process.check()
                if self.mirror.error:
                    raise Failure(self.mirror.error)
                if time.monotonic() > deadline:
                    problems = self.mirror.problems
                    raise Failure(
                        f"waited {limit:.0f} s for {what}; {len(problems)} WebApps are not "
                        f"converged, such as {sorted(problems.items())[:3]}"
                    )
                self.mirror.changed.wait(0.02)

    def converge(self, timeout: float | None = None) -> None:
        self.wait("convergence", lambda: not self.mirror.problems, timeout)

    def settle(self) -> float:
        """Waits for the operator to stop making requests and using CPU; returns when it did."""
        deadline = time.monotonic() + self.timeout
        size, cpu, since = -1, 0.0, 0.0
        while (now := time.monotonic()) < deadline:
            new_size, new_cpu = self.cluster.audit_log.stat().st_size, self.operator.cpu()
            if new_size != size or new_cpu - cpu > 0.05:
                size, cpu, since = new_size, new_cpu, now
            elif now - since >= SETTLE_SECONDS:
                self.converge(REPAIR_SECONDS)
                return since
            time.sleep(0.1)
        raise Failure(f"the operator was still busy after {self.timeout:.0f} s")

    def mark(self) -> Mark:
        return Mark(self.operator.cpu(), self.cluster.cpu(), self.audit.read())

    def cost(self, mark: Mark) -> Json:
        requests = self.audit.read() - mark.requests
        rows = [(key.split(), count) for key, count in requests.items()]
        return {
            "cpu_s": self.operator.cpu() - mark.cpu,
            "control_plane_cpu_s": self.cluster.cpu() - mark.server_cpu,
            "writes": sum(count for key, count in rows if key[0] in WRITE_VERBS),
            "gets": sum(count for key, count in rows if key[0] == "get"),
            "lists": sum(count for key, count in rows if key[0] == "list"),
            "conflicts": sum(count for key, count in rows if key[2] == "409"),
            "requests": dict(sorted(requests.items())),
        }

    def change_image(self, name: str, timeout: float) -> float:
        """Milliseconds from sending a spec change to seeing it in the Deployment."""
        image = f"example.com/web:{secrets.token_hex(4)}"
        start = time.monotonic()
        self.cluster.patch(url("webapps", name), {"spec": {"image": image}})
        self.wait(f"the image of {name}", lambda: self.mirror.image(name) == image, timeout)
        return (time.monotonic() - start) * 1000

    def create_webapps(self) -> None:
        self.cluster.create_all(url("webapps"), map(webapp, range(self.count)))
        self.wait("the WebApps", lambda: len(self.mirror.objects["webapps"]) == self.count)

    def idle(self) -> Json:
        """No WebApps at all."""
        mark = self.start_operator()
        self.settle()
        return self.cost(mark) | self.operator.memory()

    def cold(self) -> Json:
        """A start over WebApps that have no children. Costs run until the operator is idle."""
        self.stop_operator()
        self.create_webapps()
        mark = self.start_operator()
        self.converge()
        converged = time.monotonic() - self.operator.started
        settled = self.settle() - self.operator.started
        cost = self.cost(mark)
        return {
            "converge_s": converged,
            "settle_s": settled,
            "writes_per_object": cost["writes"] / self.count,
            "gets_per_object": cost["gets"] / self.count,
            **cost,
            **self.operator.memory(),
        }

    def quiet(self) -> Json:
        """Nothing changes."""
        mark = self.mark()
        time.sleep(QUIET_SECONDS)
        return self.cost(mark)

    def latency(self, samples: int = 200) -> Json:
        """Image changes, one at a time. The least that one can cost is 2 writes."""
        mark = self.mark()
        times = []
        for sample in range(samples):
            times.append(
                self.change_image(app_name(sample * self.count // samples), REPAIR_SECONDS)
            )
            self.converge(REPAIR_SECONDS)
            time.sleep(0.02)
        self.settle()
        cost = self.cost(mark)
        return {
            "p50_ms": percentile(times, 0.5),
            "p99_ms": percentile(times, 0.99),
            "writes_per_change": cost["writes"] / samples,
            "cpu_ms_per_change": cost["cpu_s"] * 1000 / samples,
            **cost,
        }

    def repair(self) -> Json:
        """Drift, pruning and status: one disturbance each, timed until it is dealt with."""
        cluster, mirror, mark = self.cluster, self.mirror, self.mark()
        result: Json = {}

        @contextmanager
        def step(what: str, resource: str, name: str, *witness: str) -> Iterator[None]:
            """Ends when the field `witness` has changed and the WebApp has converged."""
            before, start = mirror.get(resource, name, *witness), time.monotonic()
            yield
            self.wait(
                what,
                lambda: mirror.get(resource, name, *witness) != before and not mirror.problems,
                REPAIR_SECONDS,
            )
            result[f"{what}_ms"] = (time.monotonic() - start) * 1000
            time.sleep(0.2)

        a, b, c, d, e = map(app_name, range(5))
        with step("edited_deployment", "deployments", a, "metadata", "generation"):
            pointer = "/spec/template/spec/containers/0/image"
            cluster.patch(url("deployments", a), [{"op": "replace", "path": pointer, "value": "x"}])
        with step("deleted_service", "services", b, "metadata", "uid"):
            cluster.request("DELETE", url("services", b))
        with step("emptied_config", "configmaps", c, "metadata", "uid"):
            cluster.patch(url("webapps", c), {"spec": {"config": None}})
        with step("config_hash", "deployments", d, "spec", "template", "metadata", "annotations"):
            cluster.patch(url("webapps", d), {"spec": {"config": {"GREETING": None, "NEW": "1"}}})
        with step("became_ready", "webapps", e, "status", "readyReplicas"):
            replicas = mirror.get("webapps", e, "spec", "replicas")
            counts = ("replicas", "readyReplicas", "updatedReplicas", "availableReplicas")
            status = dict.fromkeys(counts, replicas) | {
                "observedGeneration": mirror.get("deployments", e, "metadata", "generation"),
                "conditions": [
                    {"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"},
                    {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
                ],
            }
            cluster.patch(url("deployments", e) + "/status", {"status": status})
        self.settle()
        return result | self.cost(mark)

    def restart(self) -> Json:
        """A start over converged WebApps, of which a few change as soon as they are watched.

        One change alone lands at a random place in a backlog, so more follow, 250 ms apart.
        An operator that lists before it watches has done that work before the first change
        is sent, so only start_to_change_ms compares it with one that streams its lists.
        """
        mark = self.start_operator()
        watching_ms = (time.monotonic() - self.operator.started) * 1000

        def change(turn: int) -> float:
            time.sleep(turn / 4)
            index = self.count - 1 - turn * self.count // RESTART_CHANGES
            return self.change_image(app_name(index), self.timeout)

        times = parallel(change, range(RESTART_CHANGES), RESTART_CHANGES)
        settled = self.settle() - self.operator.started
        cost = self.cost(mark)
        return {
            "start_to_change_ms": watching_ms + times[0],
            "first_change_ms": times[0],
            "median_change_ms": percentile(times, 0.5),
            "settle_s": settled,
            "needless_writes": cost["writes"] - 2 * RESTART_CHANGES,
            **cost,
            **self.operator.memory(),
        }

    def restarts(self) -> Json:
        """The median of five restarts, by the time to the first change."""
        runs = [self.restart() for _ in range(5)]
        return sorted(runs, key=lambda run: run["start_to_change_ms"])[2]

    def noise(self) -> Json:
        """The restart again, with large unrelated ConfigMaps in another namespace."""
        self.stop_operator()
        self.cluster.create_namespace("noise")
        self.cluster.create_all(
            url("configmaps", namespace="noise"),
            (
                {
                    "metadata": {"name": f"noise-{i}"},
                    "data": {"x": secrets.token_hex(NOISE_BYTES // 2)},
                }
                for i in range(NOISE_COUNT)
            ),
        )
        return self.restart()

    def shards(self) -> Json:
        """Half of the WebApps move to each of two shards, which then start afresh and are measured."""
        self.stop_operator()

        def label(index: int) -> None:
            labels = {"demo.example.com/shard": "ab"[index % 2]}
            self.cluster.patch(url("webapps", app_name(index)), {"metadata": {"labels": labels}})

        parallel(label, range(self.count), 4)
        whole, result = self.command, {}
        with ExitStack() as stack:
            stack.callback(setattr, self, "command", whole)
            for name in "ab":
                self.command = [*whole, f"--shard={name}"]
                mark = self.start_operator()
                self.settle()
                result[f"{name}_handover_writes"] = self.cost(mark)["writes"]
            for name in "ab":
                self.command = [*whole, f"--shard={name}"]
                self.start_operator()
                self.settle()
                result[f"{name}_rss_mib"] = self.operator.memory()["rss_mib"]
        return result
