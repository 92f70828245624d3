import psutil
import pytest

from tests import logs
from tests.logs import UNIFORM
from tests.service import Server, slow, until

LONG = {"gamma": 0.9, "model": {"kind": "neural", "steps": 400}}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    settings = {"FDE_LEASE_SECONDS": 3, "FDE_CHECKPOINT_SECONDS": 0.3}
    with Server(tmp_path_factory.mktemp("recovery"), environment=settings) as server:
        server.dataset = server.api.dataset(logs.gaussian_walk(2_000))
        server.undisturbed = server.api.evaluate(server.dataset, UNIFORM, **LONG)
        server.answer = server.api.query(server.undisturbed, states=[0.0, 1.0], parameters=True)
        yield server


def start_and_reach_the_middle(own):
    job = own.api.submit(own.dataset, UNIFORM, **LONG)["id"]
    until(lambda: own.api.job(job)["progress"] > 0.15)
    return job


def assert_finishes_as_if_undisturbed(own, job):
    assert own.api.job(job, wait=120)["status"] == "succeeded"
    for each in (job, own.undisturbed):
        assert own.api.query(each, states=[0.0, 1.0], parameters=True) == own.answer
    assert (
        until(lambda: [e for e in own.events("task") if e["id"] == job and e["ending"] == "succeeded"])[0][
            "attempt"
        ]
        == 2
    )


def test_after_everything_is_killed_a_restart_finishes_the_job(own):
    job = start_and_reach_the_middle(own)
    own.kill()
    own.start()
    assert_finishes_as_if_undisturbed(own, job)


@slow
def test_a_stopping_server_hands_its_work_back_and_leaves_no_process(own):
    job = start_and_reach_the_middle(own)
    family = own.family()
    own.stop()
    until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in family))
    assert [event["ending"] for event in own.events("task") if event["id"] == job] == ["released"]
    own.start()
    assert_finishes_as_if_undisturbed(own, job)


def test_a_job_that_keeps_crashing_fails_and_says_so(own):
    idle = set(own.family())
    job = own.api.submit(own.dataset, UNIFORM, gamma=0.9, model={"kind": "neural", "steps": 10**7})["id"]
    for _ in range(3):
        (child,) = until(lambda: set(own.family()) - idle)
        idle.add(child)
        child.kill()
    assert own.api.job(job, wait=60)["error"]["code"] == "crashed"
