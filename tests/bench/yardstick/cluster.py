"""etcd and kube-apiserver on loopback, and the processes that are measured beside them."""

from __future__ import annotations

import http.client
import json
import math
import os
import secrets
import signal
import socket
import ssl
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")

HOST = "127.0.0.1"
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        # Leader election is a heartbeat, not work on the objects.
        {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
        {"level": "Metadata", "users": ["operator"]},
    ],
}


class Failure(Exception):
    """The run cannot go on."""


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        value = (value or {}).get(key)
    return value


def parallel(function: Callable[[Any], T], items: Iterable[Any], threads: int) -> list[T]:
    """A threaded map that does not wait for stragglers on an error or an interrupt."""
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


class Process:
    """A child process in a process group of its own."""

    def __init__(self, command: list[str], log: Path, env: dict[str, str] | None = None) -> None:
        self.log = log
        self.started = time.monotonic()
        with log.open("ab") as out:
            self.popen = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=out,
                env=os.environ | (env or {}),
                start_new_session=True,
            )

    def check(self) -> None:
        if self.popen.poll() is not None:
            tail = self.log.read_text(errors="replace")[-1500:]
            raise Failure(f"{self.log.stem} exited with {self.popen.returncode}:\n{tail}")

    def cpu(self) -> float:
        """User and system seconds of all threads, from the clock_getcpuclockid(3) clock."""
        self.check()
        return time.clock_gettime((~self.popen.pid << 3) | 2)

    def memory(self) -> dict[str, float]:
        """Resident memory: now, at its peak, and now without the mapped binary."""
        self.check()
        lines = Path(f"/proc/{self.popen.pid}/status").read_text().splitlines()
        fields = dict(line.split(":", 1) for line in lines)
        names = {"rss_mib": "VmRSS", "peak_rss_mib": "VmHWM", "anon_mib": "RssAnon"}
        return {key: int(fields[name].split()[0]) / 1024 for key, name in names.items()}

    def stop(self, grace: float = 0) -> None:
        if self.popen.poll() is not None:
            return
        os.killpg(self.popen.pid, signal.SIGTERM)
        try:
            self.popen.wait(grace)
        except subprocess.TimeoutExpired:
            os.killpg(self.popen.pid, signal.SIGKILL)
            self.popen.wait()


class Cluster:
    """etcd and kube-apiserver on loopback, and an administrator's client for them."""

    def __init__(self, directory: Path, ports: list[int], operator_port: int | None = None) -> None:
        self.directory = directory
        self.etcd_port, self.peer_port, self.port = ports
        self.operator_port = operator_port or self.port
        self.binaries = Path(os.environ["K8S_BIN"])
        self.etcd = os.environ.get("ETCD", str(self.binaries / "etcd"))
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", "operator")}
        self.certificate = directory / "certs" / "apiserver.crt"
        self.kubeconfig = directory / "kubeconfig"
        self.audit_log = directory / "audit.log"
        self.processes: list[Process] = []
        self.local = threading.local()

    def start(self) -> None:
        here = self.directory
        subprocess.run(
            ["openssl", "genrsa", "-out", here / "sa.key", "2048"], check=True, capture_output=True
        )
        (here / "tokens.csv").write_text(
            "".join(
                f"{token},{user},{user},system:masters\n" for user, token in self.tokens.items()
            )
        )
        (here / "audit.json").write_text(json.dumps(AUDIT_POLICY))
        server = {
            "server": f"https://{HOST}:{self.operator_port}",
            "certificate-authority": str(self.certificate),
        }
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "bench", "cluster": server}],
            "users": [{"name": "operator", "user": {"token": self.tokens["operator"]}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "operator"}}],
            "current-context": "bench",
        }
        self.kubeconfig.write_text(json.dumps(kubeconfig))
        command = [
            self.etcd,
            f"--data-dir={here / 'etcd'}",
            "--unsafe-no-fsync",
            f"--listen-client-urls=http://{HOST}:{self.etcd_port}",
            f"--advertise-client-urls=http://{HOST}:{self.etcd_port}",
            f"--listen-peer-urls=http://{HOST}:{self.peer_port}",
        ]
        self.processes.append(Process(command, here / "etcd.log"))
        self.start_apiserver()

    def start_apiserver(self) -> None:
        here = self.directory
        command = [
            str(self.binaries / "kube-apiserver"),
            f"--etcd-servers=http://{HOST}:{self.etcd_port}",
            f"--cert-dir={here / 'certs'}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            f"--token-auth-file={here / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={here / 'sa.key'}",
            f"--service-account-signing-key-file={here / 'sa.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--audit-policy-file={here / 'audit.json'}",
            f"--audit-log-path={self.audit_log}",
            "--audit-log-maxsize=100000",
        ]
        self.processes.append(Process(command, here / "kube-apiserver.log"))
        self.wait_for_path("/readyz")

    def wait_for_path(self, path: str) -> None:
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline:
            for process in self.processes:
                process.check()
            try:
                self.request("GET", path)
                return
            except (OSError, Failure):
                time.sleep(0.2)
        raise Failure(f"the API server did not serve {path}")

    def stop(self) -> None:
        for process in reversed(self.processes):
            process.stop()

    def cpu(self) -> float:
        return sum(process.cpu() for process in self.processes)

    def versions(self) -> Json:
        etcd = subprocess.run([self.etcd, "--version"], check=True, capture_output=True, text=True)
        return {
            "kube-apiserver": json.loads(self.request("GET", "/version"))["gitVersion"],
            "etcd": etcd.stdout.splitlines()[0].split()[-1],
            "cores": len(os.sched_getaffinity(0)),
        }

    def connect(self, timeout: float | None) -> http.client.HTTPSConnection:
        context = ssl.create_default_context(cafile=self.certificate)
        return http.client.HTTPSConnection(HOST, self.port, context=context, timeout=timeout)

    def headers(self, content_type: str = "application/json") -> dict[str, str]:
        return {"Authorization": f"Bearer {self.tokens['admin']}", "Content-Type": content_type}

    def request(
        self, method: str, path: str, body: Any = None, content_type: str = "application/json"
    ) -> bytes:
        """One request, on a connection that this thread keeps while it is in use."""
        if time.monotonic() - getattr(self.local, "used", -math.inf) > 5:
            self.local.connection = self.connect(timeout=60)
        self.local.used = -math.inf
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        self.local.connection.request(method, path, body, self.headers(content_type))
        response = self.local.connection.getresponse()
        data: bytes = response.read()
        self.local.used = time.monotonic()
        if response.status >= 300:
            raise Failure(f"{method} {path}: {response.status} {data[:300]!r}")
        return data

    def patch(self, path: str, patch: Json | list[Json]) -> Json:
        flavour = "json" if isinstance(patch, list) else "merge"
        result: Json = json.loads(
            self.request("PATCH", path, patch, f"application/{flavour}-patch+json")
        )
        return result

    def create_all(self, path: str, objects: Iterable[Json]) -> None:
        parallel(lambda body: len(self.request("POST", path, body)), objects, 4)

    def create_namespace(self, name: str) -> None:
        self.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})


class Audit:
    """The operator's requests, counted from the audit log."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.offset = 0
        self.counts: Counter[str] = Counter()

    def read(self) -> Counter[str]:
        """Running totals, keyed "verb resource[/subresource] code"."""
        with self.path.open("rb") as log:
            log.seek(self.offset)
            for line in log:
                if not line.endswith(b"\n"):
                    break
                self.offset += len(line)
                event = json.loads(line)
                target = event.get("objectRef")
                if not target or (event["verb"] == "watch" and event["stage"] != "ResponseStarted"):
                    continue
                resource = "/".join(target[k] for k in ("resource", "subresource") if k in target)
                self.counts[
                    f"{event['verb']} {resource} {dig(event, 'responseStatus', 'code')}"
                ] += 1
        return self.counts.copy()
