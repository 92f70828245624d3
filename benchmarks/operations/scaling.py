"""One worker against two, each fitting one network at a time. Needs two idle cores.

python -m benchmarks.operations.scaling [--jobs N] [--rounds R]
"""

import argparse
import json
import os
import statistics
import time

from benchmarks.operations.stack import distributed
from tests import logs

FIT = {"gamma": 0.9, "model": {"kind": "neural", "steps": 1000}}


def batch_seconds(workers, jobs):
    with distributed(workers, FDE_CONCURRENCY=1) as stack:
        api = stack.server.api
        dataset = api.dataset(logs.gaussian_walk(2_000))

        def run(count):
            batch = [api.submit(dataset, logs.UNIFORM, seed=seed, **FIT)["id"] for seed in range(count)]
            assert {api.job(job, wait=280)["status"] for job in batch} == {"succeeded"}
            return batch

        def has_fitted(worker, batch):
            return any(worker.endings(job) for job in batch)

        # Start-up is not timed.
        warm_up = []
        while not all(has_fitted(worker, warm_up) for worker in stack.workers):
            warm_up += run(workers)
        start = time.monotonic()
        run(jobs)
        return round(time.monotonic() - start, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=2)
    options, load = parser.parse_args(), os.getloadavg()[0]
    rounds = [[batch_seconds(workers, options.jobs) for workers in (1, 2)] for _ in range(options.rounds)]
    one, two = zip(*rounds, strict=True)
    speed_up = round(statistics.median(one) / statistics.median(two), 2)
    print(
        json.dumps(
            {"load before": round(load, 1), "one worker": one, "two workers": two, "speed-up": speed_up}
        )
    )


if __name__ == "__main__":
    main()
