"""A WebApp's whole life: its creation, a rollout, a change, its rollout, and a restart.

The operator has an API server to itself, and all other clients use a second one. A third has no
client, and shows what it costs just to follow etcd. The first's cost less the third's is the cost
of the operator's requests and watches.
"""

from __future__ import annotations

import argparse
import random
import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack

from cluster import Audit, Cluster, Failure, Json, Process, free_ports
from contract import NAMESPACE, Mirror, app_name, url
from phases import SETTLE_SECONDS, WRITE_VERBS
from program import CRDS, WEBAPP_CRD, contender_parser, run_on_a_cluster
from rollouts import kubeconfig, start_rollouts
from varied import image, webapp
from watching import until

# More would saturate two cores, and a late operator merges what a prompt one has to write.
EDITS_A_SECOND = 4


def another_api_server(stack: ExitStack, main: Cluster, name: str) -> Cluster:
    directory = main.directory / name
    directory.mkdir()
    for file in ("sa.key", "tokens.csv", "audit.json"):
        shutil.copy(main.directory / file, directory)
    server = Cluster(directory, [main.etcd_port, main.peer_port, *free_ports(1)])
    server.tokens = main.tokens
    stack.callback(server.stop)
    server.start_apiserver()
    server.wait_for_path(url("webapps"))
    return server


def allocations(server: Cluster) -> float:
    lines = server.request("GET", "/metrics").decode().splitlines()
    return next(float(it.split()[1]) for it in lines if it.startswith("go_memstats_mallocs_total"))


def has_rolled_out(mirror: Mirror, name: str, generation: int, pods: int) -> bool:
    if mirror.error:
        raise Failure(mirror.error)
    status = mirror.get("deployments", name, "status") or {}
    counts = {status.get(key) for key in ("replicas", "updatedReplicas", "readyReplicas")}
    return (
        mirror.get("webapps", name, "status", "observedGeneration") == generation
        and status.get("observedGeneration") == generation
        and counts == {pods}
        and name not in mirror.problems
    )


def measure(args: argparse.Namespace, stack: ExitStack, main: Cluster) -> Json:
    main.request("POST", CRDS, WEBAPP_CRD.read_bytes(), "application/yaml")
    main.create_namespace(NAMESPACE)
    start_rollouts(stack, main, args.pod_seconds)
    own, unused = (another_api_server(stack, main, name) for name in ("own", "unused"))
    main.wait_for_path(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts/default")
    main.wait_for_path(url("webapps"))
    mirror, audit = Mirror(main), Audit(own.audit_log)
    environment = {"KUBECONFIG": str(kubeconfig(own, "operator", own.port))}

    def run_operator(work: Callable[[], None]) -> float:
        """Returns its CPU time, from its start until it is quiet after `work`."""
        watches = audit.read()["watch webapps 200"]
        operator = Process(args.command, main.directory / "operator.log", environment)
        stack.callback(operator.stop)
        until("its watch", lambda: operator.cpu() and audit.read()["watch webapps 200"] > watches)
        work()
        time.sleep(SETTLE_SECONDS)
        cpu = operator.cpu()
        operator.stop(grace=5)
        return cpu

    def roll_out_each(edit: Callable[[int], object], generation: int) -> None:
        started = time.monotonic()
        for index in range(args.n):
            time.sleep(max(0, started + index / EDITS_A_SECOND - time.monotonic()))
            edit(index)
        names = [app_name(index) for index in range(args.n)]
        until(
            "the rollouts",
            lambda: all(has_rolled_out(mirror, name, generation, args.pods) for name in names),
        )

    def create(index: int) -> None:
        app = webapp(index)
        app["spec"]["replicas"] = args.pods
        main.request("POST", url("webapps"), app)

    def change(index: int) -> None:
        patch = {"spec": {"image": image(random.Random(-1 - index))}}
        main.patch(url("webapps", app_name(index)), patch)

    def create_and_change() -> None:
        roll_out_each(create, generation=1)
        roll_out_each(change, generation=2)

    def server_cost() -> tuple[float, float]:
        return allocations(own) - allocations(unused), own.cpu() - unused.cpu()

    before = server_cost()
    cpu = run_operator(create_and_change) + run_operator(lambda: None)
    after = server_cost()
    requests = audit.read()
    writes = sum(count for key, count in requests.items() if key.split()[0] in WRITE_VERBS)
    life = {
        "writes": writes / args.n,
        "cpu_ms": cpu * 1000 / args.n,
        "server_allocations_k": (after[0] - before[0]) / 1000 / args.n,
        "server_cpu_ms": (after[1] - before[1]) * 1000 / args.n,
        "requests": dict(sorted(requests.items())),
    }
    print(args.name, life, flush=True)
    return {"name": args.name, "n": args.n, "life": life}


def main() -> None:
    parser = contender_parser(__doc__)
    parser.add_argument("-n", type=int, default=100, help="number of WebApps")
    parser.add_argument("--pods", type=int, default=3, help="of each WebApp")
    parser.add_argument("--pod-seconds", type=float, nargs=2, default=(2, 6), help="to be ready")
    args = parser.parse_args()
    run_on_a_cluster(lambda stack, cluster: measure(args, stack, cluster), args.json)


if __name__ == "__main__":
    main()
