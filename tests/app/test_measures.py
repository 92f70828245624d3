"""Reports, comparisons and the list of methods, over HTTP."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests import logs
from tests.fde.test_policies import model
from tests.logs import UNIFORM

NORMAL = stats.norm.ppf((np.arange(1_000) + 0.5) / 1_000)


def always(action):
    return {"kind": "constant", "action": action}


@pytest.fixture(scope="module")
def bets(api):
    """Safe and risky pay the same on average. Poor pays less."""
    rewards = {"safe": 1 + NORMAL, "risky": 1 + 3 * NORMAL, "poor": NORMAL}
    return api.dataset(
        pl.concat(
            pl.DataFrame({"state": 0, "action": name, "reward": values, "terminated": True})
            for name, values in rewards.items()
        )
    )


@pytest.fixture(scope="module")
def job(api, bets):
    return api.evaluate(bets, always("safe"), gamma=1)


def report(api, job, **spec):
    made = api.json("POST", f"/v1/jobs/{job}/w1-reports?wait=60", json=spec)
    return made["report"] or made["error"]


def test_a_report_on_samples(api, job):
    samples = {
        "states": [0, 0, 9],
        "actions": ["safe", "poor", "safe"],
        "returns": [(NORMAL + shift).tolist() for shift in (2, 3, 0)],
    }
    found = report(api, job, **samples)
    assert [pair["distance"] for pair in found["pairs"]] == [
        pytest.approx(1, abs=0.01),
        pytest.approx(3, abs=0.01),
        None,
    ]
    summary = [found[name] for name in ("mean", "sup", "expectation_extended", "marginal", "unsupported")]
    assert summary == pytest.approx([2, 3, np.sqrt(5), 2, 1], abs=0.01)
    # The expected W1 of n normal samples is about 1.29 / √n.
    assert found["noise"] == pytest.approx(1.29 / np.sqrt(1_000), rel=0.25)
    assert api.json("GET", f"/v1/jobs/{job}/w1-reports")["items"][0]["report"] == found


def test_the_papers_other_distances(api, job):
    samples = {"states": [0], "actions": ["poor"], "returns": [(3 * NORMAL).tolist()]}
    energy = stats.energy_distance(NORMAL, 3 * NORMAL)
    assert report(api, job, **samples, p=2)["mean"] == pytest.approx(2, rel=0.01)
    assert report(api, job, **samples, metric="energy")["mean"] == pytest.approx(energy, rel=0.01)
    assert report(api, job, **samples, metric="cramer")["mean"] == pytest.approx(
        energy / np.sqrt(2), rel=0.01
    )


def test_a_report_on_another_job(api):
    chain = api.dataset(logs.geometric_chain(0.25))
    first, second = (api.evaluate(chain, UNIFORM, gamma=gamma) for gamma in (1, 0))
    assert report(api, first, job_id=second)["mean"] == pytest.approx(3, rel=0.01)
    assert api.delete(f"/v1/jobs/{first}").status_code == 204
    assert first not in [item["job_id"] for item in api.json("GET", "/v1/w1-reports")["items"]]


def test_a_report_on_episodes(api, job):
    episodes = api.dataset(
        pl.DataFrame({"state": 0, "action": "safe", "reward": 1 + NORMAL, "terminated": True})
    )
    found = report(api, job, dataset_id=episodes)
    assert (found["marginal"], found["crps"], found["mean"]) == (
        pytest.approx(0, abs=0.01),
        pytest.approx(1 / np.sqrt(np.pi), rel=0.01),
        None,
    )


def test_episodes_that_are_cut_short_give_no_returns(api):
    job = api.evaluate(api.dataset(logs.geometric_chain()), UNIFORM, gamma=0.9)
    assert "too early" in report(api, job, dataset_id=api.dataset(logs.short_episodes(200)))["detail"]


def test_cvar_picks_the_safer_policy_and_the_mean_calls_them_tied(api, bets):
    policies = [always("risky"), api.ready("policies", always("safe")), always("poor"), always("untried")]

    def ranking(rank_by):
        body = {"dataset_id": bets, "policies": policies, "gamma": 1, "rank_by": rank_by}
        return api.json("POST", "/v1/comparisons?wait=120", json=body)["ranking"]

    by_mean, by_cvar = ranking("mean"), ranking({"cvar": 0.1})
    assert {entry["policy"] for entry in by_mean if entry["tied_for_best"]} == {0, 1}
    assert [(entry["policy"], entry["rank"], entry["tied_for_best"]) for entry in by_cvar] == [
        (1, 1, True),
        (2, 2, False),
        (0, 3, False),
        (3, None, False),
    ]
    assert by_cvar[1]["difference_interval"][0] < -1 < by_cvar[1]["difference_interval"][1] < 0
    assert by_cvar[3]["error"]["code"] == "insufficient_coverage"


def test_a_comparison_whose_jobs_are_cancelled_or_deleted_still_ends(api, bets):
    body = {
        "dataset_id": bets,
        "policies": [UNIFORM] * 2,
        "gamma": 1,
        "model": {"kind": "neural", "steps": 10**7},
    }
    comparison = api.json("POST", "/v1/comparisons", json=body)
    api.post(f"/v1/jobs/{comparison['job_ids'][0]}/cancel")
    api.delete(f"/v1/jobs/{comparison['job_ids'][1]}")
    ranking = api.json("GET", f"/v1/comparisons/{comparison['id']}?wait=60")["ranking"]
    assert [entry["error"]["code"] for entry in ranking] == ["cancelled"] * 2


def test_a_job_with_an_uploaded_encoder(api):
    file = model("(float[1,1] x) => (float[1,1] y)", "y = Neg(x)").SerializeToString()
    encoder = api.json("POST", "/v1/encoders?wait=60", files={"file": file})["id"]
    job = api.evaluate(
        api.dataset(logs.gaussian_walk(3_000, noise=0.1)), UNIFORM, gamma=0, encoder_id=encoder
    )
    assert api.delete(f"/v1/encoders/{encoder}").status_code == 204
    assert api.query(job, states=[0.5], actions=[1])[0]["mean"] == pytest.approx(1.5, abs=0.05)


def test_the_methods_are_listed_with_where_they_apply(api):
    listed = {item["name"]: item for item in api.json("GET", "/v1/methods")["items"]}
    assert len(listed) == 18
    assert (
        listed["energy"]["parameters"]["beta"]["below"],
        listed["coulomb"]["returns"],
        listed["qr"]["models"],
    ) == (2, ["vector"], ["neural"])
