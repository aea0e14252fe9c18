"""Times each feature at a usual size, and at ten times that."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import wide_commands as commands
import wide_passes as passes
from cluster import Audit, Cluster, Json
from program import CRDS, WEBAPP_CRD, run_on_a_cluster
from rollouts import kubeconfig
from wide_scene import LOADS, Cost, Rig

# The feature, what its size counts, the usual size, and the job. One with no size runs once.
JOBS: list[tuple[str, str, int, passes.Job]] = [
    ("`apply_all`", "children", 100, passes.many_children("owned")),
    ("`apply_all`, 20 ms away", "children", 100, passes.many_children("owned", is_distant=True)),
    ("`Manifests`", "objects", 100, passes.many_children("set")),
    ("`Owned`, `Status`", "Targets", 30, passes.many_targets("owned")),
    ("`--namespace-selector`", "namespaces", 30, passes.many_namespaces),
    ("`Watched::list`", "Targets", 30, passes.readers("list")),
    ("`Index`", "Targets", 30, passes.readers("index")),
    ("`Fields` on one object", "Targets", 15, passes.many_targets("fields")),
    ("Finalizers on one Target", "controllers", 3, passes.many_controllers),
    ("`Notes`", "Targets", 30, passes.many_targets("notes")),
    ("`Direct`", "Targets", 30, passes.many_targets("direct")),
    ("`Actions`", "Targets", 30, passes.many_targets("actions")),
    ("A workflow of three steps", "children", 30, passes.many_children("workflow")),
    ("A site", "Targets", 30, passes.at_a_site),
    ("The kit", "Targets", 10, passes.with_the_kit),
    ("Outside resources", "Targets", 30, passes.many_targets("outside")),
    ("Outside resources of one Target", "children", 10, passes.many_children("outside")),
    ("A paced release", "Targets", 5, passes.paced_release),
    ("Conversion", "objects", 500, commands.conversion),
    ("`plan`", "Targets", 30, commands.plan),
    ("`explain`", "children", 100, commands.explain),
    ("`migrate`", "objects", 100, commands.migrate),
    ("`xtask crd lint`", "fields", 1000, commands.xtask("crd", "lint", "FILE")),
    ("`xtask crd diff`", "fields", 1000, commands.xtask("crd", "diff", "FILE", "FILE")),
    ("`xtask crd import`", "fields", 1000, commands.xtask("crd", "import", "FILE", "--dry-run")),
    ("`xtask manifests --check`", "", 0, commands.xtask("manifests", "--check")),
    ("`xtask render`", "", 0, commands.xtask("render")),
]
HEAD = """| Feature | Sizes | Seconds | CPU seconds | Requests | Passes | Peak MiB |
|---|---|--:|--:|--:|--:|--:|"""


def row(feature: str, unit: str, sizes: list[int], costs: list[Cost]) -> str:
    columns = [
        [f"{cost.seconds:.2f}" for cost in costs],
        [f"{cost.cpu_seconds:.2f}" for cost in costs],
        [str(cost.requests) for cost in costs if cost.requests],
        [str(cost.passes) for cost in costs if cost.passes],
        [f"{cost.peak_mib:.0f}" for cost in costs],
    ]
    size = f"{' / '.join(map(str, sizes))} {unit}" if unit else ""
    return f"| {feature} | {size} | {' | '.join(' / '.join(column) for column in columns)} |"


def measure(args: argparse.Namespace, _stack: ExitStack, cluster: Cluster) -> Json:
    environment = os.environ | {"FEATURE": "owned"}
    description = json.loads(subprocess.check_output([args.wide, "describe"], env=environment))
    cluster.create_all(CRDS, description["crds"])
    cluster.request("POST", CRDS, WEBAPP_CRD.read_bytes(), "application/yaml")
    cluster.wait_for_path(f"{LOADS}/loads")
    distant = kubeconfig(cluster, "operator", args.relay_port)
    rig = Rig(cluster, Audit(cluster.audit_log), args.wide, args.reference, args.xtask, distant)

    def run(job: passes.Job, size: int) -> Cost:
        with ExitStack() as stack:
            return job(rig, stack, size)

    rows = [HEAD]
    for feature, unit, usual, job in JOBS:
        if not args.only or any(words in feature for words in args.only):
            sizes = [usual, 10 * usual] if unit else [0]
            rows.append(row(feature, unit, sizes, [run(job, size) for size in sizes]))
            print(rows[-1], flush=True)
    return {"table": "\n".join(rows)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for program in ("wide", "reference", "xtask"):
        parser.add_argument(f"--{program}", type=Path, required=True, help="the program")
    parser.add_argument("--port", type=int, required=True, help="first of three ports")
    parser.add_argument("--relay-port", type=int, required=True, help="to the API server")
    parser.add_argument("--only", action="append", help="the features that have these words")
    parser.add_argument("--json", type=Path, required=True, help="write the results here")
    args = parser.parse_args()
    run_on_a_cluster(lambda stack, cluster: measure(args, stack, cluster), args.json, args.port)


if __name__ == "__main__":
    main()
