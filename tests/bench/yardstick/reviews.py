"""Calls an operator's admission webhooks over HTTPS, as the API server calls them."""

from __future__ import annotations

import argparse
import base64
import http.client
import json
import random
import ssl
import subprocess
import time
import uuid
from contextlib import ExitStack, suppress

from cluster import HOST, Cluster, Failure, Json, Process, free_ports, parallel
from contract import NAMESPACE, url
from phases import percentile
from program import CRDS, WEBAPP_CRD, contender_parser, run_on_a_cluster
from varied import image, webapp
from watching import until

OBJECTS, CALLERS, SECONDS = 200, 8, 5


class WebhookServer:
    """A program that serves webhooks, with the reference operator's flags."""

    def __init__(self, stack: ExitStack, cluster: Cluster, command: list[str]) -> None:
        here = cluster.directory
        (self.port,) = free_ports(1)
        request = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=bench"]
        request += ["-addext", f"subjectAltName=IP:{HOST}"]
        request += ["-keyout", str(here / "tls.key"), "-out", str(here / "tls.crt")]
        subprocess.run(request, check=True, capture_output=True)
        self.context = ssl.create_default_context(cafile=here / "tls.crt")
        flags = [f"--webhook-bind-address={HOST}:{self.port}", f"--webhook-cert-path={here}"]
        environment = {"KUBECONFIG": str(cluster.kubeconfig)}
        self.process = Process([*command, *flags], here / "webhooks.log", environment)
        stack.callback(self.process.stop)
        until("the webhook server", self.is_listening, 30)

    def connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(HOST, self.port, context=self.context, timeout=60)

    def is_listening(self) -> bool:
        self.process.check()
        with suppress(OSError):
            self.connect().connect()
            return True
        return False


def post(connection: http.client.HTTPSConnection, path: str, body: bytes) -> bytes:
    connection.request("POST", path, body, {"Content-Type": "application/json"})
    return connection.getresponse().read()


def review(operation: str, new: Json, old: Json | None) -> bytes:
    version = {"group": "demo.example.com", "version": "v1"}
    kind, resource = version | {"kind": "WebApp"}, version | {"resource": "webapps"}
    request = {
        "uid": str(uuid.uuid4()),
        "kind": kind,
        "resource": resource,
        "requestKind": kind,
        "requestResource": resource,
        "name": new["metadata"]["name"],
        "namespace": NAMESPACE,
        "operation": operation,
        "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
        "object": new,
        "oldObject": old,
        "dryRun": False,
        "options": {"kind": f"{operation.title()}Options", "apiVersion": "meta.k8s.io/v1"},
    }
    whole = {"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": request}
    return json.dumps(whole, separators=(",", ":")).encode()


def calls_for(cluster: Cluster, index: int) -> list[tuple[str, bytes]]:
    """The four calls that a creation and an update make, with the object as the server has it."""
    old = json.loads(cluster.request("POST", url("webapps") + "?dryRun=All", webapp(index)))
    new = old | {"spec": old["spec"] | {"image": image(random.Random(-1 - index))}}
    bodies = [review("CREATE", old, None), review("UPDATE", new, old)]
    paths = [f"/{hook}-demo-example-com-v1-webapp" for hook in ("mutate", "validate")]
    return [(path, body) for body in bodies for path in paths]


def check(path: str, answer: bytes) -> None:
    response = json.loads(answer)["response"]
    has_the_label = b"app.kubernetes.io" in base64.b64decode(response.get("patch", ""))
    if not response["allowed"] or has_the_label != path.startswith("/mutate"):
        raise Failure(f"{path} answers {response}")


def measure(args: argparse.Namespace, stack: ExitStack, cluster: Cluster) -> Json:
    cluster.request("POST", CRDS, WEBAPP_CRD.read_bytes(), "application/yaml")
    cluster.create_namespace(NAMESPACE)
    cluster.wait_for_path(url("webapps"))
    calls = [call for index in range(OBJECTS) for call in calls_for(cluster, index)]
    server = WebhookServer(stack, cluster, args.command)
    connection = server.connect()
    for path, body in calls:
        check(path, post(connection, path, body))

    def call(caller: int) -> list[float]:
        connection, rng, end = server.connect(), random.Random(caller), time.monotonic() + SECONDS
        times = []
        while (started := time.monotonic()) < end:
            if b'"allowed":true' not in post(connection, *rng.choice(calls)):
                raise Failure("a review was refused under load")
            times.append((time.monotonic() - started) * 1000)
        return times

    alone = call(0)
    before = server.process.cpu()
    count = sum(map(len, parallel(call, range(CALLERS), CALLERS)))
    reviews = {
        "cpu_us": (server.process.cpu() - before) * 1e6 / count,
        "p50_ms": percentile(alone, 0.5),
        "p99_ms": percentile(alone, 0.99),
    }
    print(args.name, reviews, flush=True)
    return {"name": args.name, "n": OBJECTS, "reviews": reviews}


def main() -> None:
    parser = contender_parser(__doc__)
    args = parser.parse_args()
    run_on_a_cluster(lambda stack, cluster: measure(args, stack, cluster), args.json)


if __name__ == "__main__":
    main()
