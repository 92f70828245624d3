"""A network's replicates, handed out as tasks."""

import pytest

from tests import logs
from tests.logs import UNIFORM
from tests.service import Server, stored_files, until

JOB = {"gamma": 0.5, "replicates": 5, "model": {"kind": "neural", "steps": 60}}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicates")
    with Server(folder, environment={"FDE_REPLICATE_SECONDS": 0.01}) as server:
        server.dataset, server.files = (
            server.api.dataset(logs.gaussian_walk(500)),
            lambda: stored_files(folder),
        )
        yield server


def parts_of(own, job):
    return [event for event in own.events("task") if event["id"].startswith(f"{job}.")]


def test_handed_out_replicates_give_what_one_worker_gives(own, api):
    before, query = own.files(), {"states": [0.0, 1.0]}
    job = own.api.evaluate(own.dataset, UNIFORM, **JOB)
    alone = api.evaluate(api.dataset(logs.gaussian_walk(500)), UNIFORM, **JOB)
    assert own.api.query(job, **query) == api.query(alone, **query)
    assert [event["ending"] for event in parts_of(own, job)] == ["done"] * 4
    until(lambda: own.files() == before)


@pytest.mark.parametrize("is_deleted", [False, True])
def test_stopping_a_job_stops_its_replicates(own, is_deleted):
    before = own.files()
    job = own.api.submit(own.dataset, UNIFORM, **JOB | {"replicates": 1_000})["id"]
    until(lambda: any(path.parent.name == "1" for path in own.files() - before))
    assert own.api.job(job)["status"] == "running"
    stopped = own.api.delete(f"/v1/jobs/{job}") if is_deleted else own.api.post(f"/v1/jobs/{job}/cancel")
    assert stopped.is_success
    until(lambda: parts_of(own, job) and own.files() == before)
    assert {event["ending"] for event in parts_of(own, job)} == {"withdrawn"}
