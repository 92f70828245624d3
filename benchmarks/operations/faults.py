"""Runs the same jobs twice: in peace, and while parts of the service are killed.

python -m benchmarks.operations.faults [--embedded] [--jobs N] [--seed S]
"""

import argparse
import itertools
import json
import random
import signal
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import psutil
from sqlalchemy import text
from sqlalchemy.exc import OperationalError

from benchmarks.operations.stack import distributed, embedded
from tests import logs
from tests.service import stored_files, until

JOBS_PER_FAULT = 10
SETTINGS = {"FDE_LEASE_SECONDS": 3, "FDE_CHECKPOINT_SECONDS": 0.3}

# The database itself notes each recorded outcome, since a killed worker may not live to log it.
NOTE = "INSERT INTO recorded VALUES (NEW.id);"
TRIGGER = "CREATE TRIGGER note AFTER UPDATE OF finished_at ON jobs FOR EACH ROW"
AUDIT = {
    "sqlite": [f"{TRIGGER} BEGIN {NOTE} END"],
    "postgresql": [
        f"CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {NOTE} RETURN NEW; END'",
        f"{TRIGGER} EXECUTE FUNCTION note()",
    ],
}


def restart(process, how=None):
    if how is not None:
        process.stop(how)
    process.kill()
    time.sleep(1)
    process.start()


def busiest(processes):
    def load(process):
        with suppress(psutil.Error):
            return len(process.family())
        return 0

    return max(processes, key=load)


def kill_a_worker(stack):
    restart(busiest(stack.workers))


def stop_a_worker(stack):
    restart(busiest(stack.workers), signal.SIGTERM)


def kill_the_server(stack):
    restart(stack.server)


def kill_redis(stack):
    restart(stack.broker)


def crash_postgresql(stack):
    # This skips the shutdown's checkpoint, so the next start recovers from the write-ahead log.
    restart(stack.database, signal.SIGQUIT)


def kill_the_embedded_workers(stack):
    for child in psutil.Process(stack.server.process.pid).children():
        if "worker" in child.cmdline():
            child.kill()


def kill_only_the_api(stack):
    family = stack.server.family()
    stack.server.stop(signal.SIGKILL)
    until(lambda: not any(map(is_alive, family)))
    stack.server.start()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def empty_the_embedded_broker(stack):
    file = stack.backend.settings.data_dir / "broker.sqlite"
    with closing(sqlite3.connect(file, timeout=60)) as connection, connection:
        connection.execute("DELETE FROM kombu_message")


DISTRIBUTED = [kill_a_worker, kill_the_server, kill_redis, crash_postgresql, stop_a_worker]
EMBEDDED = [kill_the_embedded_workers, kill_the_server, empty_the_embedded_broker, kill_only_the_api]


def requests(api, count):
    """Each differs from the others, and each batch starts with a network that saves checkpoints."""
    chain, walk = api.dataset(logs.geometric_chain()), api.dataset(logs.gaussian_walk(2_000))
    network = {"dataset_id": walk, "model": {"kind": "neural", "steps": 600}}
    return [
        {"policy": logs.UNIFORM, "gamma": 0.5 + 0.4 * number / count, "seed": number}
        | ({"dataset_id": chain} if number % JOBS_PER_FAULT else network)
        for number in range(count)
    ]


def submit(api, body, key):
    """As a careful client does: again with the same key, until it gets an answer."""

    def attempt():
        with suppress(httpx.TransportError):
            reply = api.post("/v1/jobs", json=body, headers={"Idempotency-Key": key})
            assert reply.status_code in (202, 503), reply.text
            return reply.json().get("id")

    return until(attempt)


def count(stack, rows):
    def attempt():
        with suppress(OperationalError):
            return stack.ask(f"SELECT count(*) FROM {rows}")

    return until(attempt)[0][0]


def submit_amid_faults(stack, bodies, faults, rng):
    def submit_twice(number):
        time.sleep(rng.uniform(0, 0.3))
        job = submit(stack.server.api, bodies[number], f"disturbed-{number}")
        stack.backend.broker.send(job, "cpu" if "model" in bodies[number] else "quick")
        return job

    jobs, done = [], Counter()
    for start, fault in zip(range(0, len(bodies), JOBS_PER_FAULT), itertools.cycle(faults)):
        jobs.append(network := submit_twice(start))
        until(lambda job=network: count(stack, f"jobs WHERE id = '{job}' AND status != 'queued'"))
        with ThreadPoolExecutor(3) as threads:
            others = threads.map(submit_twice, range(len(bodies))[start + 1 : start + JOBS_PER_FAULT])
            time.sleep(rng.uniform(0.3, 0.9))
            done["with work in flight"] += count(stack, "tasks") > 0
            fault(stack)
            jobs += others
        done[fault.__name__] += 1
        until(lambda: count(stack, "tasks") < JOBS_PER_FAULT / 2, 300)
    return jobs, done


def outcome(api, job):
    if api.job(job, wait=120)["status"] == "succeeded":
        stored = [api.json("GET", f"/v1/jobs/{job}/{part}") for part in ("result", "distributions")]
        del stored[0]["diagnostics"]["seconds"]
        return stored, api.query(job, states=[0], parameters=True)


def measure(stack, jobs, faults, seed):
    api, bodies = stack.server.api, requests(stack.server.api, jobs)
    with stack.backend.database.writing() as session:
        for statement in ["CREATE TABLE recorded (id text)", *AUDIT[session.bind.dialect.name]]:
            session.execute(text(statement))
    calm = [submit(api, body, f"calm-{number}") for number, body in enumerate(bodies)]
    expected = [outcome(api, job) for job in calm]
    assert all(expected)

    start = time.monotonic()
    accepted, done = submit_amid_faults(stack, bodies, faults, random.Random(seed))
    found = [outcome(api, job) for job in accepted]
    seconds = time.monotonic() - start
    recorded = Counter(job for (job,) in stack.ask("SELECT id FROM recorded"))
    events = [event for process in [stack.server, *stack.workers] for event in process.events("task")]
    return {
        "accepted": len(accepted),
        "seconds": round(seconds),
        "faults": done,
        "finished by a later attempt": sum(e["attempt"] > 1 and e["ending"] == "succeeded" for e in events),
        "wrong": {
            "lost, stuck or failed": found.count(None),
            "made twice": count(stack, "jobs") - 2 * jobs,
            "not recorded exactly once": sum(recorded[job] != 1 for job in accepted),
            "different result": sum(ours != theirs for ours, theirs in zip(found, expected, strict=True)),
            "tasks left": count(stack, "tasks"),
            "checkpoints left": checkpoints_left(stack),
        },
    }


def checkpoints_left(stack):
    def left():
        return sum(file.name == "checkpoint" for file in stored_files(stack.server.folder))

    # Those of a worker that died just after its commit wait for the sweep.
    with suppress(AssertionError):
        until(lambda: not left(), 70)
    return left()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--embedded", action="store_true")
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    faults, jobs = (EMBEDDED, 80) if options.embedded else (DISTRIBUTED, 200)
    with embedded(**SETTINGS) if options.embedded else distributed(3, **SETTINGS) as stack:
        report = measure(stack, options.jobs or jobs, faults, options.seed)
    print(json.dumps(report, indent=2))
    raise SystemExit(any(report["wrong"].values()))


if __name__ == "__main__":
    main()
