import subprocess
import sys

import httpx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fde
from fde.client import connection
from tests import logs
from tests.app.examples import onnx_file
from tests.logs import UNIFORM
from tests.manual import ROOT

LOG, EARLY = ROOT / "examples/maintenance.csv", ROOT / "examples/service-early.json"


@pytest.fixture(scope="module")
def url(server):
    return f"http://127.0.0.1:{server.port}"


@pytest.fixture(scope="module")
def client(url):
    with fde.Client(url) as opened:
        yield opened


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(connection, "sleep", taken.append)
    return taken


def refusal(call, *arguments, **options):
    with pytest.raises(fde.FdeError) as caught:
        call(*arguments, **options)
    return caught.value


def test_the_client_and_the_help_import_no_torch():
    code = """
import sys, app.cli
assert not {"numpy", "pydantic", "httpx"} & sys.modules.keys()
import fde.client
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_server_gives_what_this_process_gives(url):
    stages = []
    with fde.Client(url, progress=lambda stage, share: stages.append(stage)) as client:
        remote, local = (run(LOG, EARLY, gamma=0.9, replicates=5) for run in (client.evaluate, fde.evaluate))
        assert remote.recipe == local.recipe
        assert_frame_equal(remote.frame(), local.frame())
        assert_frame_equal(remote.risk_table(), local.risk_table())
        assert_frame_equal(*(found.at(3, "run", cdf=[0]).frame() for found in (remote, local)))
        assert remote.plot("cvar").data[-1].y == pytest.approx(local.plot("cvar").data[-1].y)
        assert client.estimate(remote.job_id).result == remote.result
    assert stages[0] == "Uploading"
    assert stages[-1] in ("Queued", "Fitting")


def test_arrays_and_a_policy_frame_are_uploaded(client):
    arrays = {name: column.to_numpy() for name, column in logs.geometric_chain().to_dict().items()}
    arrays["action"] = np.array(["go"] * 400, dtype=object)
    estimate = client.evaluate(arrays, pl.DataFrame({"state": [0], "action": ["go"]}), gamma=np.float32(1))
    assert [found.mean for found in estimate.query(np.zeros((2, 1), int))] == pytest.approx([4, 4])
    assert estimate.recipe.policy_file.name == "policy.parquet"


def test_a_dataset_is_read_again_and_deleted(client):
    dataset = client.upload_log(logs.geometric_chain().with_columns(fee=2.0))
    assert client.evaluate(
        dataset, UNIFORM, gamma=1, spec={"columns": {"cost": "fee"}}
    ).initial.mean == pytest.approx(8)
    assert dataset.id in [view.id for view in client.datasets()]
    client.delete("datasets", dataset.id)
    assert refusal(client.dataset, dataset.id).status == 404


def test_problems_are_the_same_with_and_without_a_server(client):
    for log, policy, gamma, code in [
        ("nowhere.csv", UNIFORM, 0.5, "missing_file"),
        (np.zeros(3), UNIFORM, 0.5, "invalid_request"),
        (LOG, UNIFORM, 2, "invalid_request"),
        (LOG, {"kind": "onnx"}, 0.5, "invalid_policy"),
        ({"level": [1]}, UNIFORM, 0.5, "missing_column"),
        (LOG, {"kind": "constant", "action": "sell"}, 0.5, "insufficient_coverage"),
    ]:
        remote, local = (refusal(run, log, policy, gamma=gamma) for run in (client.evaluate, fde.evaluate))
        assert (remote.code, remote.detail) == (code, local.detail)
    assert refusal(client.job, "../datasets").code == "invalid_request"


def test_lost_replies_make_no_second_resource(url, client, pauses):
    class LosesFirstReplies(httpx.HTTPTransport):
        def handle_request(self, request):
            response = super().handle_request(request)
            if request.method != "GET" and (request.method, request.url.path) not in lost:
                lost.add((request.method, request.url.path))
                response.close()
                raise httpx.ReadError("lost")
            return response

    def counts():
        return np.array([len(list(client.datasets())), len(list(client.jobs()))])

    lost, before = set(), counts()
    with fde.Client(url, transport=LosesFirstReplies()) as flaky:
        estimate = flaky.evaluate(logs.geometric_chain(), UNIFORM, gamma=1)
        assert estimate.initial.mean == pytest.approx(4)
        assert list(counts() - before) == [1, 1]
        flaky.delete("jobs", estimate.job_id)
    assert len(pauses) == 3


@pytest.mark.parametrize(
    ("response", "code", "expected_pauses"),
    [
        (
            httpx.Response(
                429, headers={"Retry-After": "7"}, json=dict(fde.FdeError("busy", "", 429).problem)
            ),
            "busy",
            [7, 7],
        ),
        (httpx.Response(502, text="Bad gateway"), "unexpected_reply", [0.25, 0.5]),
        (httpx.Response(200, text="<html>"), "unexpected_reply", []),
    ],
)
def test_only_passing_troubles_are_retried(pauses, response, code, expected_pauses):
    client = fde.Client(retries=2, transport=httpx.MockTransport(lambda _: response))
    assert (refusal(client.job, "a").code, pauses) == (code, expected_pauses)


def test_an_interrupt_cancels_the_job(url, client):
    def interrupt(stage, share):
        if stage in ("Queued", "Fitting"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), fde.Client(url, progress=interrupt) as impatient:
        impatient.evaluate(
            logs.gaussian_walk(500),
            UNIFORM,
            gamma=0.9,
            model={"kind": "neural", "steps": 10**7},
        )
    assert refusal(client.estimate, next(client.jobs()).id).code == "cancelled"


def test_a_comparison_keeps_a_failed_policy_listed(client):
    policies = {"unknown": {"kind": "constant", "action": 9}, "known": UNIFORM}
    comparison = client.compare(logs.geometric_chain(), policies, gamma=0.5, replicates=0)
    assert comparison.frame().select("rank", "policy").rows() == [(1, "known"), (None, "unknown")]
    assert [trace.name for trace in comparison.plot().data] == ["known"]


def test_an_encoder_gives_the_same_answer_on_a_server_as_in_process(client, tmp_path):
    (encoder := tmp_path / "encoder.onnx").write_bytes(onnx_file("y = Neg(x)"))
    job = {"gamma": 0, "encoder": encoder, "model": {"kind": "neural", "steps": 100}}
    log = logs.gaussian_walk(500, noise=0.1)
    means = [run(log, UNIFORM, **job).at(0.5, 1).mean for run in (client.evaluate, fde.evaluate)]
    assert means[0] == pytest.approx(means[1], abs=1e-3)
    assert means[0] == pytest.approx(1.5, abs=0.1)
