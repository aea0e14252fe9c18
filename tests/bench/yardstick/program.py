"""What the benchmark's programs have in common."""

from __future__ import annotations

import argparse
import json
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from cluster import Cluster, Failure, Json, free_ports

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
WEBAPP_CRD = Path(__file__).with_name("webapp-crd.yaml")


def contender_parser(description: str | None) -> argparse.ArgumentParser:
    """The arguments with which `cargo xtask bench` has one contender measured."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("command", nargs="+", help="the contender's command line")
    parser.add_argument("--name", required=True, help="label in the results")
    parser.add_argument("--json", type=Path, required=True, help="write the results here")
    return parser


def run_on_a_cluster(
    measure: Callable[[ExitStack, Cluster], Json], output: Path, first_port: int | None = None
) -> None:
    """Starts a control plane, and writes what `measure` returns to `output`."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    ports = [first_port + offset for offset in range(3)] if first_port else free_ports(3)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="yardstick-")))
        cluster = Cluster(directory, ports)
        stack.callback(cluster.stop)
        try:
            cluster.start()
            result = measure(stack, cluster)
        except Failure as error:
            sys.exit(f"FAILED: {error}")
    output.write_text(json.dumps(result, indent=2) + "\n")
