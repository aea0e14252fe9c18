"""WebApps that differ in size and content, as those of many teams do. Alike ones flatter a cache
that compresses. Each follows from its index, so every operator gets the same."""

from __future__ import annotations

import base64
import json
import random

from cluster import Json
from contract import app_name

SYLLABLES = [first + last for first in "bcdfghklmnprstvz" for last in "aeiou"]


def word(rng: random.Random) -> str:
    return "".join(rng.choices(SYLLABLES, k=rng.randint(2, 4)))


VOCABULARY = [word(random.Random(number)) for number in range(2000)]


def words(rng: random.Random, count: int, separator: str) -> str:
    return separator.join(rng.choices(VOCABULARY, k=count))


def setting(rng: random.Random) -> str:
    """Mostly a short value. One in ten is a text or a key, of a few hundred bytes."""
    length = min(int(rng.lognormvariate(5, 1)), 8000)
    sorts = [
        lambda: rng.choice(["true", "false", "info", "debug"]),
        lambda: str(rng.randrange(100_000)),
        lambda: f"https://{words(rng, 2, '.')}.example.com/{words(rng, 2, '/')}",
        lambda: rng.randbytes(16).hex(),
        lambda: words(rng, 1 + length // 7, " "),
        lambda: base64.b64encode(rng.randbytes(length)).decode(),
    ]
    return rng.choices(sorts, weights=[30, 25, 25, 10, 7, 3])[0]()


def image(rng: random.Random) -> str:
    name = f"{words(rng, 1, '')}.example.com/{words(rng, 2, '/')}"
    if rng.random() < 0.3:
        return f"{name}@sha256:{rng.randbytes(32).hex()}"
    return f"{name}:{rng.randrange(9)}.{rng.randrange(30)}.{rng.randrange(99)}"


def webapp(index: int) -> Json:
    rng = random.Random(index)
    settings = min(1 + int(rng.expovariate(1 / 6)), 60)
    labels = {f"example.com/{words(rng, 1, '')}": word(rng) for _ in range(rng.randrange(5))}
    app: Json = {
        "apiVersion": "demo.example.com/v1",
        "kind": "WebApp",
        "metadata": {"name": app_name(index), "labels": labels},
        "spec": {
            "image": image(rng),
            "replicas": rng.randint(1, 5),
            "port": rng.randrange(1024, 10_000),
            "config": {words(rng, 2, "_").upper(): setting(rng) for _ in range(settings)},
        },
    }
    # `kubectl apply` leaves a copy of the object on it.
    if rng.random() < 0.5:
        copy = json.dumps(app, separators=(",", ":"))
        app["metadata"]["annotations"] = {"kubectl.kubernetes.io/last-applied-configuration": copy}
    return app
