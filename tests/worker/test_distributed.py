"""The separate commands, on a PostgreSQL and a Redis that the test starts."""

import pytest
from alembic import command

from app.schema import alembic_config
from tests import logs
from tests.logs import UNIFORM
from tests.service import FDE, Process, Server, postgres, redis, run_fde, slow


@slow
def test_the_whole_job_on_postgresql_and_redis(tmp_path):
    with postgres() as database, redis(tmp_path) as broker:
        urls = {
            "FDE_DATABASE_URL": database.url,
            "FDE_BROKER_URL": broker.url,
            "FDE_STORAGE_URL": (tmp_path / "shared").as_uri(),
            "FDE_REPLICATE_SECONDS": 0.01,
        }
        assert "fde migrate" in run_fde("worker", folder=tmp_path, environment=urls).stderr
        assert run_fde("migrate", folder=tmp_path, environment=urls).returncode == 0
        command.check(alembic_config(database.url))

        with Process([FDE, "worker"], tmp_path, urls) as worker, Server(tmp_path, "api", urls) as server:
            api = server.api
            policy = api.ready("policies", {"kind": "tabular"}, b"state,action\n0,0\n")
            chain = api.dataset(logs.geometric_chain(0.25))
            table = api.evaluate(chain, policy, gamma=1)
            assert api.query(table, states=[0])[0]["mean"] == pytest.approx(4)
            assert api.json("GET", f"/v1/jobs/{table}/distributions")["items"][0]["q50"] == 3

            broker.kill()
            job = api.submit(chain, UNIFORM, gamma=0.5)
            assert api.get("/readyz").status_code == 503
            broker.start()
            assert api.job(job["id"], wait=120)["status"] == "succeeded"

            walk, model = api.dataset(logs.gaussian_walk(4_000)), {"kind": "neural", "steps": 150}
            network = api.evaluate(walk, UNIFORM, gamma=0.5, model=model, replicates=5)
            assert api.query(network)[0]["mean"] == pytest.approx(1, abs=0.15)
            assert sum(event["kind"] == "replicates" for event in worker.events("task")) == 4
            assert api.delete(f"/v1/jobs/{network}").status_code == 204
        assert not list((tmp_path / "fde-data").iterdir())
