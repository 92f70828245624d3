import hashlib
import io
import json

import polars as pl
import pytest

from tests import logs
from tests.logs import UNIFORM
from tests.service import until

ENDLESS = {"gamma": 0.9, "model": {"kind": "neural", "steps": 10_000_000}}


@pytest.fixture(scope="module")
def chain(api):
    return api.dataset(logs.geometric_chain())


@pytest.fixture(scope="module")
def walk(api):
    return api.dataset(logs.gaussian_walk(500))


@pytest.fixture(scope="module")
def job(api, chain):
    return api.evaluate(chain, UNIFORM, gamma=0.5)


def problem(response, status):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert response.json().keys() == {"type", "title", "status", "detail", "code"}
    return response.json()


def test_a_ready_dataset_shows_how_it_was_read(api, chain):
    summary = api.json("GET", f"/v1/datasets/{chain}")["summary"]
    assert (summary["rows"], summary["terminations"], summary["reward_range"]) == (400, 100, [[1, 1]])
    assert summary["columns"]["next_state"] == "next_state"
    assert summary["action_space"]["labels"] == [0]


def test_lists_page_from_the_newest(api):
    made = [api.ready("policies", {"kind": "constant", "action": action}) for action in range(3)]
    first = api.json("GET", "/v1/policies", params={"limit": 2})
    second = api.json("GET", "/v1/policies", params={"limit": 1, "cursor": first["next_cursor"]})
    assert [item["id"] for item in first["items"] + second["items"]] == made[::-1]


def test_deleting_frees_the_files_and_a_result_stands_alone(api, server):
    def files():
        return {path for path in (server.folder / "fde-data/files").rglob("*") if path.is_file()}

    before = files()
    dataset = api.dataset(logs.geometric_chain())
    policy = api.ready("policies", {"kind": "tabular"}, b"state,action\n0,0\n")
    job = api.evaluate(dataset, policy, gamma=1)
    assert files() > before

    assert (
        api.delete(f"/v1/datasets/{dataset}").status_code
        == api.delete(f"/v1/policies/{policy}").status_code
        == 204
    )
    assert files() <= before
    assert api.query(job, states=[0])[0]["mean"] == pytest.approx(4)
    kept = api.json("GET", f"/v1/jobs/{job}/recipe")["policy_file"]
    assert kept == {"name": None, "sha256": hashlib.sha256(b"state,action\n0,0\n").hexdigest()}
    assert api.delete(f"/v1/jobs/{job}").status_code == 204
    problem(api.post(f"/v1/jobs/{job}/distributions", json={}), 404)


def test_a_wrong_mapping_is_mended_without_another_upload(api):
    failed = api.upload("datasets", {}, b"level,action,reward\n1,0,2\n1,0,2\n").json()
    assert (failed["status"], failed["error"]["code"]) == ("failed", "missing_column")
    assert "'level'" in failed["error"]["detail"]
    refusal = api.post("/v1/jobs", json={"dataset_id": failed["id"], "policy": UNIFORM, "gamma": 0.5})
    assert "columns.state" in problem(refusal, 409)["detail"]

    def reread(source):
        return api.json("POST", f"/v1/datasets/{source}/reread?wait=60", json={"columns": {"state": "level"}})

    mended = reread(failed["id"])
    api.delete(f"/v1/datasets/{failed['id']}")
    assert reread(mended["id"])["summary"] == mended["summary"]
    assert mended["summary"]["rows"] == 2


def test_a_running_job_shows_progress_holds_its_dataset_and_cancels(api, server, chain, walk):
    job = api.submit(walk, UNIFORM, **ENDLESS)["id"]
    until(lambda: 0 < api.job(job)["progress"] < 1)
    assert problem(api.delete(f"/v1/datasets/{walk}"), 409)["code"] == "in_use"
    assert problem(api.get(f"/v1/jobs/{job}/result"), 409)["code"] == "not_ready"

    assert api.json("POST", f"/v1/jobs/{job}/cancel")["status"] == "cancelled"
    until(lambda: [event for event in server.events("task") if event["id"] == job])
    assert api.job(job)["status"] == "cancelled"


def test_long_fits_do_not_hold_up_uploads_or_short_jobs(api, walk):
    long_jobs = [api.submit(walk, UNIFORM, **ENDLESS)["id"] for _ in range(3)]
    try:
        until(lambda: api.job(long_jobs[1])["status"] == "running")
        short = api.evaluate(api.dataset(logs.geometric_chain()), UNIFORM, gamma=1)
        assert [api.job(job)["status"] for job in [*long_jobs, short]] == [
            "running",
            "running",
            "queued",
            "succeeded",
        ]
    finally:
        for job in long_jobs:
            api.delete(f"/v1/jobs/{job}")


def test_cancelling_a_finished_job_changes_nothing(api, job):
    assert api.json("POST", f"/v1/jobs/{job}/cancel")["status"] == "succeeded"


def test_events_follow_a_job_to_its_end(api, chain):
    job = api.submit(chain, UNIFORM, gamma=0.9)["id"]
    lines = api.get(f"/v1/jobs/{job}/events").text.splitlines()
    last = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")][-1]
    assert (last["status"], last["progress"]) == ("succeeded", 1)


def test_an_idempotency_key_makes_one_resource(api, chain):
    def submit(gamma):
        body = {"dataset_id": chain, "policy": UNIFORM, "gamma": gamma}
        return api.post("/v1/jobs", json=body, headers={"Idempotency-Key": "once"})

    assert submit(0.5).json()["id"] == submit(0.5).json()["id"]
    assert problem(submit(0.6), 409)["code"] == "idempotency_conflict"
    file = logs.geometric_chain().write_csv().encode()
    assert (
        len(
            {api.upload("datasets", {}, file, headers={"Idempotency-Key": "once"}).json()["id"] for _ in "ab"}
        )
        == 1
    )


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ('"gamma": 1.5', "gamma"),
        ('"gamma": NaN', "gamma"),
        ('"gamma": 1e999', "gamma"),
        ('"gamma": true', "gamma"),
        ('"gamma": 0.9, "gama": 1', "gama"),
        ('"gamma": 0.9, "method": "magic"', "'energy'"),
        ('"gamma": 0.9, "method": {"name": "energy", "beta": 2}', "method.beta"),
        ('"gamma": 0.9, "policy_id": "x"', "either"),
        ('"gamma": 1', "horizon"),
        ('"gamma": ', "JSON"),
    ],
)
def test_a_bad_job_is_refused_with_its_cause(api, walk, fields, named):
    body = f'{{"dataset_id": "{walk}", "policy": {{"kind": "uniform"}}, {fields}}}'
    response = api.post("/v1/jobs", content=body, headers={"Content-Type": "application/json"})
    assert named in problem(response, 422)["detail"]


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ({"states": [[0, 1]]}, "states[0] has 2 values"),
        ({"states": ["high"]}, "takes a number"),
        ({"states": [None]}, "no value"),
        ({"states": [{"stat": 0}]}, "'stat'"),
        ({"states": [0], "actions": [0, 0]}, "pair up"),
        ({"quantiles": [1.5]}, "quantiles.0"),
        ({"weights": [1, 2]}, "one value for each"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(api, job, query, named):
    assert named in problem(api.post(f"/v1/jobs/{job}/distributions", json=query), 422)["detail"]


def test_empty_queries_have_empty_answers(api, job):
    assert api.query(job, states=[]) == []
    assert api.query(job, quantiles=[], cvar=[])[0]["quantiles"] == []


def test_unrouted_requests_get_problems_too(api):
    assert problem(api.get("/v1/nothing"), 404)["code"] == "not_found"
    assert problem(api.put("/v1/jobs"), 405)["code"] == "method_not_allowed"
    assert "file" in problem(api.upload("datasets", {}), 422)["detail"]
    assert "colums" in problem(api.upload("datasets", {"colums": {}}, b"x"), 422)["detail"]
    assert "needs its file" in problem(api.upload("policies", {"kind": "onnx"}), 422)["detail"]


def test_a_failed_job_holds_its_problem(api, chain):
    job = api.submit(chain, {"kind": "constant", "action": 7}, wait=60, gamma=0.9)
    assert (job["status"], job["error"]["code"]) == ("failed", "insufficient_coverage")
    assert "7 in state 0" in job["error"]["detail"]


def test_exports_keep_text_as_text(api):
    table = pl.DataFrame({"state": ["=1+1", "@x"], "action": "+a", "reward": -2.0, "terminated": True})
    url = f"/v1/jobs/{api.evaluate(api.dataset(table), UNIFORM, gamma=1)}/distributions"
    csv = pl.read_csv(api.get(url, params={"format": "csv"}).content)
    parquet = pl.read_parquet(io.BytesIO(api.get(url, params={"format": "parquet"}).content))
    assert csv.select("state", "action", "mean").rows() == [("'=1+1", "'+a", -2), ("'@x", "'+a", -2)]
    assert parquet["state"].to_list() == ["=1+1", "@x"]


def test_a_preview_shows_what_a_policy_does(api, walk):
    policy = {"kind": "linear", "weights": [[0], [1]], "output": "q_values", "epsilon": 0.2}
    preview = api.json(
        "POST", "/v1/policies/preview", json={"dataset_id": walk, "policy": policy, "states": [-1, 2]}
    )
    assert [item["action"] for item in preview["items"]] == [0, 1]
    assert preview["items"][1]["probabilities"] == pytest.approx([0.1, 0.9, 0])
    assert preview["binding"]["inputs"] == ["state"]
    assert preview["binding"]["agreement"] == pytest.approx(0.5, abs=0.06)


def test_readiness_and_metrics(api, job):
    assert api.json("GET", "/readyz") == {"status": "ok"}
    assert 'fde_jobs{status="succeeded"}' in api.get("/metrics").text
