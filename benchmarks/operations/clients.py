"""Clients poll and query during a fit. Then fits are cancelled, and the server is stopped.

python -m benchmarks.operations.clients [--embedded] [--clients N] [--seconds S]
"""

import argparse
import itertools
import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks.operations.stack import distributed, embedded
from tests import logs
from tests.service import Api, until

ENDLESS = {"gamma": 0.9, "model": {"kind": "neural", "steps": 10**7}}


def start_a_fit(api, dataset):
    job = api.submit(dataset, logs.UNIFORM, **ENDLESS)["id"]
    until(lambda: api.job(job)["progress"] > 0)
    return job


def crowd(server, dataset, clients, seconds):
    network = server.api.evaluate(dataset, logs.UNIFORM, gamma=0.5, model={"kind": "neural", "steps": 300})
    table = server.api.evaluate(server.api.dataset(logs.geometric_chain()), logs.UNIFORM, gamma=0.5)
    fit = start_a_fit(server.api, dataset)
    calls = [
        ("GET", f"/v1/jobs/{fit}", None),
        ("POST", f"/v1/jobs/{network}/distributions", {"states": [0.0, 1.0]}),
        ("GET", "/v1/jobs", None),
        ("POST", f"/v1/jobs/{table}/distributions", {"states": [0]}),
    ]

    def client(api):
        replies, deadline = [], time.monotonic() + seconds
        for method, path, body in itertools.cycle(calls):
            if (start := time.monotonic()) > deadline:
                return replies
            replies.append((api.request(method, path, json=body).status_code, time.monotonic() - start))

    with ThreadPoolExecutor(clients) as threads:
        replies = itertools.chain(*threads.map(client, [Api(server.port) for _ in range(clients)]))
    statuses, waits = zip(*replies, strict=True)
    assert server.api.job(fit)["status"] == "running"
    server.api.delete(f"/v1/jobs/{fit}")
    return {"statuses": Counter(statuses), "reply seconds": spread(waits)}


def cancel_seconds(stack, dataset, rng):
    """Until the worker reports that the fit's process is dead."""
    job = start_a_fit(stack.server.api, dataset)
    time.sleep(rng.uniform(0, 0.5))
    start = time.monotonic()
    stack.server.api.json("POST", f"/v1/jobs/{job}/cancel")
    until(lambda: (stack.workers or [stack.server])[0].endings(job))
    return time.monotonic() - start


def stop_seconds(stack, dataset):
    job, process = start_a_fit(stack.server.api, dataset), (stack.workers or [stack.server])[0]
    start = time.monotonic()
    process.stop()
    assert process.endings(job) == ["released"]
    return round(time.monotonic() - start, 2)


def spread(seconds):
    return dict(zip(("median", "99%", "most"), np.quantile(seconds, [0.5, 0.99, 1]).round(2), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedded", action="store_true")
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=20)
    options, rng = parser.parse_args(), random.Random(0)
    with embedded() if options.embedded else distributed(1) as stack:
        dataset = stack.server.api.dataset(logs.gaussian_walk(2_000))
        report = crowd(stack.server, dataset, options.clients, options.seconds)
        report["cancel seconds"] = spread([cancel_seconds(stack, dataset, rng) for _ in range(10)])
        report["stop seconds"] = stop_seconds(stack, dataset)
    print(json.dumps(report, indent=2))
    raise SystemExit(set(report["statuses"]) != {200} or report["cancel seconds"]["most"].item() > 2)


if __name__ == "__main__":
    main()
