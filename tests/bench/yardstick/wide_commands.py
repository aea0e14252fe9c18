"""The operator's commands, its conversion webhook, and the xtask's commands."""

from __future__ import annotations

import json
import random
import time
from contextlib import ExitStack
from pathlib import Path

from cluster import Failure, Json
from program import CRDS
from reviews import WebhookServer, post
from varied import webapp, word, words
from wide_passes import Job
from wide_scene import Cost, Rig, Scene


def converged(rig: Rig, stack: ExitStack, targets: int, children: int) -> Scene:
    scene = Scene(rig, stack, "owned")
    scene.create_loads([scene.namespace] * targets, children)
    scene.start()
    scene.wait_until_ready()
    return scene


def plan(rig: Rig, stack: ExitStack, size: int) -> Cost:
    """Every Load has been edited, so each has a change to show."""
    scene = converged(rig, stack, size, children=1)
    scene.operator.stop(grace=5)
    for path in list(scene.loads):
        rig.cluster.patch(path, {"spec": {"value": "second"}})
    return rig.command([rig.wide, *scene.flags, "plan"], scene.environment, status=1)


def explain(rig: Rig, stack: ExitStack, size: int) -> Cost:
    scene = converged(rig, stack, 1, children=size)
    question = ["explain", "Load", f"{scene.namespace}/load-0", f"--url=http://{scene.address()}"]
    return rig.command([rig.wide, *question], scene.environment)


def migrate(rig: Rig, stack: ExitStack, size: int) -> Cost:
    """The Loads are stored in a version that is no longer the storage version."""
    path = f"{CRDS}/loads.bench.example.com"
    current = json.loads(rig.cluster.request("GET", path))["spec"]["versions"][0]

    def store_as(name: str) -> None:
        versions = [current | {"name": it, "storage": it == name} for it in ("v1", "v1alpha1")]
        rig.cluster.patch(path, {"spec": {"versions": versions}})
        time.sleep(1)

    store_as("v1alpha1")
    scene = Scene(rig, stack, "owned")
    scene.create_loads([scene.namespace] * size, children=0)
    store_as("v1")
    return rig.command([rig.wide, "migrate"], scene.environment)


def conversion(rig: Rig, stack: ExitStack, size: int) -> Cost:
    """One call with a list of WebApps, as the API server makes for a client of the old version."""
    server = WebhookServer(stack, rig.cluster, [str(rig.reference)])
    objects = [webapp(index) for index in range(size)]
    request = {"uid": "1", "desiredAPIVersion": "demo.example.com/v1alpha1", "objects": objects}
    review = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "ConversionReview",
        "request": request,
    }
    body, connection = json.dumps(review).encode(), server.connect()
    connection.connect()
    cpu, started = server.process.cpu(), time.monotonic()
    answer = post(connection, "/convert", body)
    seconds, cpu = time.monotonic() - started, server.process.cpu() - cpu
    if len(json.loads(answer)["response"]["convertedObjects"]) != size:
        raise Failure(f"the conversion answers {answer[:500]!r}")
    return Cost(seconds, cpu, 0, server.process.memory()["peak_rss_mib"])


def schema(rng: random.Random, fields: int) -> Json:
    """An object with about this many fields in all."""
    leaves: list[Json] = [
        {"type": "string"},
        {"type": "string", "enum": sorted({word(rng).title() for _ in range(4)})},
        {"type": "string", "pattern": "^[a-z]+$", "maxLength": 63},
        {"type": "integer", "format": "int32", "minimum": 0},
        {"type": "boolean"},
        {"type": "array", "items": {"type": "string"}},
    ]
    width = min(fields, 10)
    properties = {
        words(rng, 2, ""): {"description": words(rng, 20, " ")}
        | (rng.choice(leaves) if fields <= 10 else schema(rng, fields // width))
        for _ in range(width)
    }
    return {"type": "object", "properties": properties}


def crd_file(rig: Rig, fields: int) -> Path:
    root = {"type": "object", "properties": {"spec": schema(random.Random(fields), fields)}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": root}}
    names = {"kind": "Large", "plural": "larges", "singular": "large"}
    crd = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "larges.bench.example.com"},
        "spec": {
            "group": "bench.example.com",
            "scope": "Namespaced",
            "names": names,
            "versions": [version],
        },
    }
    path = rig.cluster.directory / "large.json"
    path.write_text(json.dumps(crd))
    return path


def xtask(*arguments: str) -> Job:
    """FILE stands for a CRD with as many fields as the job's size."""

    def job(rig: Rig, _stack: ExitStack, size: int) -> Cost:
        command: list[str | Path] = [
            crd_file(rig, size) if it == "FILE" else it for it in arguments
        ]
        # The first run may build the operator, or fetch a tool.
        rig.command([rig.xtask, *command], {})
        return rig.command([rig.xtask, *command], {})

    return job
