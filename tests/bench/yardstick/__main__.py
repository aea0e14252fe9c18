"""Black-box benchmark for a WebApp operator, on a fresh etcd and kube-apiserver.

    K8S_BIN=DIR python3 tests/bench/yardstick [-n 1000] [--json FILE] -- OPERATOR [ARG...]

DIR holds etcd and kube-apiserver; ETCD names another etcd. The command must be, or exec,
the operator process: CPU time and memory are read for that pid. Linux only; needs openssl.
Exits 1 if the operator dies, fails to converge, or outlasts a time limit.
"""

from __future__ import annotations

import argparse
import http.client
import json
import os
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from types import FrameType

from cluster import Cluster, Failure, Json, free_ports
from phases import OPTIONAL_PHASES, Bench


def rounded(figures: Json) -> Json:
    return {k: round(v, 3) if isinstance(v, float) else v for k, v in figures.items()}


def print_phase(phase: str, figures: Json) -> None:
    for key, value in figures.items():
        if not isinstance(value, dict):
            print(f"{phase:<9}{key:<24}{value:>12}", flush=True)


def run(args: argparse.Namespace, directory: Path, result: Json) -> None:
    ports = [args.port + offset for offset in range(3)] if args.port else free_ports(3)
    with ExitStack() as stack:
        cluster = Cluster(directory, ports, args.operator_port)
        stack.callback(cluster.stop)
        cluster.start()
        result["environment"] = cluster.versions()
        bench = Bench(cluster, args.command, args.crd, args.n)
        stack.callback(bench.stop_operator)
        for phase in ("idle", "cold", *(p for p in OPTIONAL_PHASES if p not in args.skip)):
            result[phase] = rounded(getattr(bench, phase)() | {"load_average": os.getloadavg()[0]})
            print_phase(phase, result[phase])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", nargs="+", help="the operator's command line")
    parser.add_argument("-n", type=int, default=1000, help="number of WebApps (default 1000)")
    parser.add_argument("--crd", type=Path, default=Path(__file__).with_name("webapp-crd.yaml"))
    parser.add_argument("--name", help="label in the results (default: the program's name)")
    parser.add_argument("--json", type=Path, help="write the results here")
    parser.add_argument("--skip", action="append", default=[], choices=OPTIONAL_PHASES)
    parser.add_argument("--port", type=int, help="first of three ports (default: any free ones)")
    parser.add_argument("--operator-port", type=int, help="of a relay to the API server")
    parser.add_argument("--limit", type=int, default=1800, help="seconds for the whole run")
    parser.add_argument("--logs", type=Path, help="copy the logs and the audit log here")
    args = parser.parse_args()
    if "K8S_BIN" not in os.environ:
        parser.error("set K8S_BIN to the directory that holds etcd and kube-apiserver")
    if not 10 <= args.n <= 60_000:
        parser.error("-n must be between 10 and 60000")
    return args


def abort(number: int, _frame: FrameType | None) -> None:
    # Not a Failure, which the wait for the API server would retry.
    raise KeyboardInterrupt("time limit" if number == signal.SIGALRM else signal.strsignal(number))


def main() -> int:
    args = parse_arguments()
    for number in (signal.SIGALRM, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, abort)
    signal.alarm(args.limit)
    result: Json = {"name": args.name or Path(args.command[0]).name, "n": args.n, "error": None}
    print(f"{result['name']}, {args.n} WebApps", flush=True)
    with tempfile.TemporaryDirectory(prefix="yardstick-") as directory:
        try:
            run(args, Path(directory), result)
        except (Failure, KeyboardInterrupt, OSError, http.client.HTTPException) as error:
            result["error"] = str(error)
            print(f"FAILED: {error}", file=sys.stderr)
        if args.logs:
            args.logs.mkdir(parents=True, exist_ok=True)
            for log in Path(directory).glob("*.log"):
                shutil.copy(log, args.logs)
    if args.json:
        args.json.write_text(json.dumps(result, indent=2) + "\n")
    return 0 if result["error"] is None else 1


if __name__ == "__main__":
    sys.exit(main())
