"""The whole job over HTTP, against closed forms."""

import io

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests import logs
from tests.logs import LEVELS, UNIFORM
from tests.service import slow

ALWAYS_1 = {"kind": "constant", "action": 1}


@pytest.mark.parametrize("gamma", [1.0, 0.9])
def test_a_chain_that_ends_at_a_geometric_time(api, gamma):
    job = api.evaluate(api.dataset(logs.geometric_chain(0.25)), UNIFORM, gamma=gamma)
    steps = np.arange(1, 400)
    returns, chances = np.cumsum(gamma ** (steps - 1.0)), stats.geom(0.25).pmf(steps)

    query = {"quantiles": [0.25, 0.26, 0.9], "cvar": [0.4], "cdf": [1.0, 1 + gamma], "parameters": True}
    (item,) = api.query(job, states=[0], actions=[0], **query)

    assert item["mean"] == pytest.approx(returns @ chances)
    assert item["std"] == pytest.approx(np.sqrt(returns**2 @ chances - (returns @ chances) ** 2), rel=1e-5)
    assert item["quantiles"] == pytest.approx(returns[[0, 1, 8]])
    assert item["cvar"] == pytest.approx([(0.25 * returns[0] + 0.15 * returns[1]) / 0.4])
    assert item["cdf"] == pytest.approx([0.25, 1 - 0.75**2])
    assert item["parameters"]["atoms"][:5] == pytest.approx(returns[:5])


def test_a_gaussian_return(api):
    table = logs.gaussian_walk()
    arrays = {
        f"{key}s": table[name]
        for key, name in [("observation", "state"), ("action", "action"), ("reward", "reward")]
    }
    np.savez(
        file := io.BytesIO(), **arrays, next_observations=table["next_state"], terminals=np.zeros(len(table))
    )
    job = api.evaluate(api.dataset(file.getvalue()), ALWAYS_1, gamma=0.8)
    states, actions = [-1.5, -0.5, 0.0, 0.7, 1.5], [0, 1, 0, 1, 1]
    truth, std = logs.gaussian_walk_truth(states, actions, 0.8)

    items = api.query(job, states=states, actions=actions, quantiles=LEVELS.tolist())
    result = api.json("GET", f"/v1/jobs/{job}/result")

    assert logs.w1(items, truth) < std / 10
    assert result["settings"]["model"]["kind"] == "neural"
    assert result["initial"]["mean"] == pytest.approx(5, abs=std / 10)
    assert result["initial"]["std"] == pytest.approx(np.hypot(std, 1 / 0.6), rel=0.05)
    assert result["policy"]["agreement"] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("ragged", [False, True])
@pytest.mark.parametrize("model", ["tabular", pytest.param("neural", marks=slow)])
def test_time_limits_are_not_endings(api, model, ragged):
    table = logs.short_episodes(ending=0.1, limit=3, ragged=ragged)
    if model == "neural":
        table = table.with_columns(state=np.random.default_rng(1).normal(size=len(table)))
    table.write_parquet(file := io.BytesIO())

    (item,) = api.query(api.evaluate(api.dataset(file.getvalue()), UNIFORM, gamma=1))

    # Keeping the last rows that ended, and dropping the others, would give 7.3 or less.
    assert item["mean"] == pytest.approx(10, rel=0.06)
    assert item["std"] == pytest.approx(np.sqrt(0.9) / 0.1, rel=0.15)


def test_replies_use_the_files_labels_and_signs(api):
    table = pl.DataFrame(
        {
            "Ward": ["icu", "icu", "floor"],
            "Action": ["wait", "wait", "send home"],
            "Cost": [10, 30, 2],
            "Terminated": True,
        }
    )
    policy = api.ready("policies", {"kind": "tabular"}, b"state,action\nicu,wait\nfloor,send home\n")
    job = api.evaluate(api.dataset(table, columns={"state": "ward"}), policy, gamma=1)

    icu, floor, unseen = api.query(job, states=["icu", {"Ward": "floor"}, ["moon"]], cvar=[0.5])
    page = api.json("GET", f"/v1/jobs/{job}/distributions", params={"limit": 1})
    rest = api.json("GET", f"/v1/jobs/{job}/distributions", params={"cursor": page["next_cursor"]})

    assert (icu["mean"], icu["cvar"], floor["mean"]) == (20, [30], 2)
    assert (unseen["mean"], unseen["support"]["supported"]) == (None, False)
    assert unseen["reason"]
    rows = [(row["state"], row["action"], row["mean"]) for row in page["items"] + rest["items"]]
    assert (rows, rest["next_cursor"]) == ([("floor", "send home", 2), ("icu", "wait", 20)], None)
