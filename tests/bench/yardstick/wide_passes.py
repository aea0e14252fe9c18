"""The features that passes use. Most jobs create Loads, change them, prune and delete them."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable
from contextlib import ExitStack

from cluster import HOST, Json, dig, parallel
from rollouts import start_rollouts
from varied import webapp
from watching import follow
from wide_scene import Cost, Rig, Scene, is_observed, is_ready

Job = Callable[[Rig, ExitStack, int], Cost]


def whole_life(scene: Scene, is_done: Callable[[Json], bool] = is_ready) -> Cost:
    def work() -> None:
        scene.wait_for_all(is_done)
        changes: list[Json] = [{"value": "second"}, {"children": 0}]
        for spec in changes:
            scene.edit_all(spec)
            scene.wait_for_all(is_done)
        scene.delete_all()

    return scene.cost_of(work)


def many_children(feature: str, is_distant: bool = False) -> Job:
    def job(rig: Rig, stack: ExitStack, size: int) -> Cost:
        scene = Scene(rig, stack, feature)
        if is_distant:
            scene.environment["KUBECONFIG"] = str(rig.distant_kubeconfig)
        scene.create_loads([scene.namespace], children=size)
        return whole_life(scene)

    return job


def many_targets(feature: str, children: int = 1) -> Job:
    def job(rig: Rig, stack: ExitStack, size: int) -> Cost:
        scene = Scene(rig, stack, feature)
        rig.cluster.request("POST", scene.path("configmaps"), {"metadata": {"name": "shared"}})
        scene.create_loads([scene.namespace] * size, children)
        return whole_life(scene)

    return job


def many_namespaces(rig: Rig, stack: ExitStack, size: int) -> Cost:
    scene = Scene(rig, stack, "owned")
    names = [f"{scene.namespace}-{index}" for index in range(size)]
    namespaces = ({"metadata": {"name": it, "labels": {"scene": scene.namespace}}} for it in names)
    rig.cluster.create_all("/api/v1/namespaces", namespaces)
    scene.flags = [f"--namespace-selector=scene={scene.namespace}"]
    scene.create_loads(names, children=1)
    return whole_life(scene)


def many_controllers(rig: Rig, stack: ExitStack, size: int) -> Cost:
    scene = Scene(rig, stack, f"finalizers={size}")
    scene.create_loads([scene.namespace] * 2, children=1)
    return whole_life(
        scene, lambda load: is_ready(load) and len(load["metadata"].get("finalizers", [])) == size
    )


def readers(feature: str) -> Job:
    """Each Load finds five ConfigMaps, of which the first then changes."""

    def job(rig: Rig, stack: ExitStack, size: int) -> Cost:
        scene = Scene(rig, stack, feature)

        def config_map(index: int) -> Json:
            labels = {"load": f"load-{index // 5}"}
            data = webapp(index)["spec"]["config"] | {"value": "first"}
            return {"metadata": {"name": f"input-{index:05}", "labels": labels}, "data": data}

        def change(index: int) -> None:
            path = scene.path("configmaps", f"input-{5 * index:05}")
            rig.cluster.patch(path, {"data": {"value": "second"}})

        def work() -> None:
            scene.wait_until_ready()
            parallel(change, range(size), 4)
            scene.wait_for_all(lambda load: dig(load, "status", "seen") == "second")

        rig.cluster.create_all(scene.path("configmaps"), map(config_map, range(5 * size)))
        scene.create_loads([scene.namespace] * size, children=0)
        return scene.cost_of(work)

    return job


def at_a_site(rig: Rig, stack: ExitStack, size: int) -> Cost:
    """The other cluster is this one again, through a kubeconfig."""
    scene, config = Scene(rig, stack, "site"), json.loads(rig.cluster.kubeconfig.read_text())
    server = config["clusters"][0]["cluster"]
    del server["certificate-authority"]
    authority = base64.b64encode(rig.cluster.certificate.read_bytes()).decode()
    server["certificate-authority-data"] = authority
    secret = {"metadata": {"name": "member"}, "stringData": {"kubeconfig": json.dumps(config)}}
    rig.cluster.request("POST", scene.path("secrets"), secret)
    scene.flags.append(f"--remote-server={HOST}:{rig.cluster.port}")
    scene.create_loads([scene.namespace] * size, children=1)
    return whole_life(scene)


def with_the_kit(rig: Rig, stack: ExitStack, size: int) -> Cost:
    """No pod runs, so no Load becomes ready."""
    scene = Scene(rig, stack, "kit")
    rig.cluster.request("POST", scene.path("serviceaccounts"), {"metadata": {"name": "default"}})
    scene.create_loads([scene.namespace] * size, children=1)
    return whole_life(
        scene,
        lambda load: is_observed(load) and dig(load, "status", "seen") == load["spec"]["value"],
    )


def paced_release(rig: Rig, stack: ExitStack, size: int) -> Cost:
    """A new build restarts every Load, three at a time. Pods are ready at once."""
    scene = Scene(rig, stack, "deployment")
    start_rollouts(stack, rig.cluster, (0, 0))
    scene.environment["BUILD"] = "1"
    scene.flags.append(f"--own-namespace={scene.namespace}")
    scene.create_loads([scene.namespace] * size, children=1)
    scene.start()
    scene.wait_until_ready()
    scene.operator.stop(grace=5)
    restarted: set[str] = set()

    def on_event(_change: str, deployment: Json) -> None:
        if dig(deployment, "status", "observedGeneration") == 2:
            restarted.add(deployment["metadata"]["name"])

    follow(stack, rig.cluster, f"/apis/apps/v1/namespaces/{scene.namespace}/deployments", on_event)
    scene.environment["BUILD"] = "2"
    return scene.cost_of(
        lambda: scene.wait_for_all(lambda load: len(restarted) == size and is_ready(load))
    )
