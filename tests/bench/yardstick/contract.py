"""What a WebApp operator must do, and a watched copy of the cluster that checks it."""

from __future__ import annotations

import json
import threading
from typing import Any

from cluster import Cluster, Failure, Json, dig

NAMESPACE = "bench"
GROUPS = {
    "webapps": "/apis/demo.example.com/v1",
    "configmaps": "/api/v1",
    "deployments": "/apis/apps/v1",
    "services": "/api/v1",
}


def url(resource: str, name: str = "", namespace: str = NAMESPACE) -> str:
    return f"{GROUPS[resource]}/namespaces/{namespace}/{resource}/{name}".rstrip("/")


def app_name(index: int) -> str:
    return f"app-{index:05}"


def child_problem(app: Json, cm: Json | None, deployment: Json, service: Json) -> str | None:
    """How the children differ from what the WebApp asks for, or None."""
    spec, name = app["spec"], app["metadata"]["name"]
    config = spec.get("config") or None
    if (cm is None) != (config is None) or dig(cm, "data") != config:
        return "the ConfigMap does not match spec.config"
    for kind, child in (("ConfigMap", cm), ("Deployment", deployment), ("Service", service)):
        owners = dig(child, "metadata", "ownerReferences") or []
        controllers = [(o["kind"], o["name"], o["uid"]) for o in owners if o.get("controller")]
        if child and controllers != [("WebApp", name, app["metadata"]["uid"])]:
            return f"the {kind} is not controlled by the WebApp"
    template = deployment["spec"]["template"]
    container, *extra = template["spec"]["containers"]
    sources = [dig(source, "configMapRef", "name") for source in container.get("envFrom", [])]
    selector = service["spec"].get("selector", {})
    service_ports = [(p["port"], p["targetPort"]) for p in service["spec"].get("ports", [])]
    ports = container.get("ports", [])
    targets = [spec["port"], *(p["name"] for p in ports if "name" in p)]
    checks = {
        "replicas": deployment["spec"]["replicas"] == spec["replicas"],
        "number of containers": not extra,
        "image": container["image"] == spec["image"],
        "container port": [p["containerPort"] for p in ports] == [spec["port"]],
        "envFrom": sources == ([name] if config else []),
        "config hash": not config or dig(template, "metadata", "annotations"),
        "Service port": any(service_ports == [(80, target)] for target in targets),
        "Service selector": selector and selector.items() <= template["metadata"]["labels"].items(),
    }
    return next((f"wrong {what}" for what, ok in checks.items() if not ok), None)


def status_problem(app: Json, deployment: Json) -> str | None:
    status = app.get("status", {})
    ready = dig(deployment, "status", "readyReplicas") or 0
    is_ready = [c["status"] == "True" for c in status.get("conditions", []) if c["type"] == "Ready"]
    checks = {
        "observedGeneration": status.get("observedGeneration") == app["metadata"]["generation"],
        "readyReplicas": status.get("readyReplicas", 0) == ready,
        "Ready condition": is_ready == [ready >= app["spec"]["replicas"]],
    }
    return next((f"wrong {what}" for what, ok in checks.items() if not ok), None)


class Mirror:
    """A watched copy of the namespace that knows which WebApps have not converged."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.objects: dict[str, dict[str, Json]] = {resource: {} for resource in GROUPS}
        self.problems: dict[str, str] = {}
        self.error: str | None = None
        self.changed = threading.Condition()
        for resource in GROUPS:
            threading.Thread(target=self.follow, args=(resource,), daemon=True).start()

    def follow(self, resource: str) -> None:
        try:
            listing = json.loads(self.cluster.request("GET", url(resource)))
            version = listing["metadata"]["resourceVersion"]
            for item in listing["items"]:
                self.record(resource, item, deleted=False)
            for _ in range(100):  # The server drops a watcher that falls behind.
                connection = self.cluster.connect(timeout=None)
                query = f"?watch=1&allowWatchBookmarks=1&resourceVersion={version}"
                connection.request("GET", url(resource) + query, headers=self.cluster.headers())
                for line in connection.getresponse():
                    event = json.loads(line)
                    if event.get("type", "ERROR") == "ERROR":
                        raise Failure(line.decode())
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        self.record(resource, event["object"], event["type"] == "DELETED")
            raise Failure("dropped too often")
        except Exception as error:  # noqa: BLE001 (raised again by Bench.wait)
            self.error = f"the watch on {resource} failed: {error!r}"

    def record(self, resource: str, obj: Json, deleted: bool) -> None:
        name = obj["metadata"]["name"]
        obj["metadata"].pop("managedFields", None)
        with self.changed:
            if deleted:
                self.objects[resource].pop(name, None)
            else:
                self.objects[resource][name] = obj
            if problem := self.problem(name):
                self.problems[name] = problem
            else:
                self.problems.pop(name, None)
            self.changed.notify_all()

    def problem(self, name: str) -> str | None:
        app, cm, deployment, service = (self.objects[resource].get(name) for resource in GROUPS)
        if app is None:
            return None
        if deployment is None or service is None:
            return "no Deployment" if deployment is None else "no Service"
        return child_problem(app, cm, deployment, service) or status_problem(app, deployment)

    def get(self, resource: str, name: str, *keys: str) -> Any:
        return dig(self.objects[resource].get(name), *keys)

    def image(self, name: str) -> str | None:
        containers = self.get("deployments", name, "spec", "template", "spec", "containers")
        return str(containers[0]["image"]) if containers else None
