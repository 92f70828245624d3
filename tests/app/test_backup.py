"""The steps of docs/operations.md, taken while a job runs."""

import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing

import pytest

from tests import logs
from tests.logs import UNIFORM
from tests.service import Server, postgres, program, run_fde, slow, until

LONG = {"gamma": 0.9, "model": {"kind": "neural", "steps": 1500}}


@slow
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_restored_server_has_the_results_and_keys_and_finishes_the_jobs(database, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.mkdir()
    (new / "fde-data").mkdir(parents=True)
    with ExitStack() as stack:
        source, target = (stack.enter_context(postgres()).url if database != "sqlite" else "" for _ in "ab")
        key = run_fde("keys", "create", folder=old, environment={"FDE_DATABASE_URL": source}).stdout.strip()
        with Server(old, environment={"FDE_DATABASE_URL": source, "FDE_LEASE_SECONDS": 3}) as server:
            server.api.headers["Authorization"] = f"Bearer {key}"
            dataset = server.api.dataset(logs.gaussian_walk(2_000))
            done = server.api.evaluate(dataset, UNIFORM, **LONG)
            answer = server.api.query(done, parameters=True)
            running = server.api.submit(dataset, UNIFORM, **LONG)["id"]
            until(lambda: server.api.job(running)["status"] == "running")
            if source:
                subprocess.run([program("pg_dump"), "-Fc", "-f", tmp_path / "dump", source], check=True)
                subprocess.run([program("pg_restore"), "-d", target, tmp_path / "dump"], check=True)
            else:
                with closing(sqlite3.connect(old / "fde-data/fde.sqlite")) as live:
                    live.execute(f"VACUUM INTO '{new}/fde-data/fde.sqlite'")
            shutil.copytree(
                old / "fde-data/files", new / "fde-data/files", ignore=shutil.ignore_patterns("scratch")
            )
        shutil.rmtree(old)

        with Server(new, environment={"FDE_DATABASE_URL": target}) as server:
            assert server.api.get("/v1/jobs").status_code == 401
            server.api.headers["Authorization"] = f"Bearer {key}"
            assert server.api.job(running, wait=120)["status"] == "succeeded"
            assert [server.api.query(job, parameters=True) for job in (done, running)] == [answer, answer]
            assert (
                server.api.json("POST", f"/v1/datasets/{dataset}/reread?wait=120", json={})["status"]
                == "ready"
            )
