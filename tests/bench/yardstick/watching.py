"""Following objects, and waiting for them."""

from __future__ import annotations

import http.client
import json
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from cluster import Cluster, Failure, Json


def follow(
    stack: ExitStack, cluster: Cluster, path: str, on_event: Callable[[str, Json], None]
) -> None:
    """Until `stack` ends, another thread calls `on_event` with each event's type and object."""
    stopped = threading.Event()
    stack.callback(stopped.set)

    def read() -> None:
        query = "?watch=1"
        # Once the server has stopped, there is nothing to follow.
        with suppress(OSError, ValueError, http.client.HTTPException):
            # The server drops a watcher that falls behind, and refuses one while a CRD changes.
            while not stopped.is_set():
                with closing(cluster.connect(timeout=None)) as connection:
                    connection.request("GET", path + query, headers=cluster.headers())
                    for event in map(json.loads, connection.getresponse()):
                        if stopped.is_set() or event.get("type", "ERROR") == "ERROR":
                            query = "?watch=1"
                            break
                        on_event(event["type"], event["object"])
                        version = event["object"]["metadata"]["resourceVersion"]
                        query = f"?watch=1&resourceVersion={version}"
                time.sleep(0.05)

    threading.Thread(target=read, daemon=True).start()


def until(what: str, is_done: Callable[[], object], seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            raise Failure(f"waited {seconds:.0f} s for {what}")
        time.sleep(0.01)
