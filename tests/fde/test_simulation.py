"""Small logs, whose means are fitted in a learnt simulator."""

import numpy as np
import polars as pl
import pytest

from benchmarks.accuracy import ours, scoring
from benchmarks.accuracy.simulation import collect_log
from benchmarks.accuracy.tuning_problems import dosing
from fde.errors import FdeError
from tests.logs import ask, fit, gaussian_walk

QUICK = {"kind": "neural", "steps": 250}


def test_a_small_log_of_a_noisier_policy_is_not_biased():
    evaluation = ours.fit(dosing(), collect_log(dosing(), 0))
    assert evaluation.result.diagnostics["mean_from"] == "simulator"
    assert scoring.errors(dosing(), ours.figures(evaluation, dosing()))["w1"] < 0.3
    assert evaluation.result.verdict.level == "sound"


def shop(rows=12_000):
    """A sticky label, a gauge that may be blank, a count, a trait, and a chance of closing."""
    rng = np.random.default_rng(0)
    is_busy, count, trait = rng.random(rows) < 0.5, rng.integers(6, size=rows), rng.normal(size=rows)
    gauge, next_gauge = np.where(rng.random((2, rows)) < 0.3, np.nan, rng.normal(size=(2, rows)))
    action, stays = rng.integers(2, size=rows), rng.random(rows) < 0.8
    return pl.DataFrame(
        {
            "mood": np.where(is_busy, "busy", "calm"),
            "gauge": gauge,
            "count": count,
            "trait": trait,
            "action": action,
            "reward": 2 * is_busy + np.isnan(gauge) + 0.2 * count + trait + action,
            "next_mood": np.where(is_busy == stays, "busy", "calm"),
            "next_gauge": next_gauge,
            "next_count": rng.integers(6, size=rows),
            "next_trait": trait,
            "terminated": rng.random(rows) < 0.2,
        }
    ).fill_nan(None)


@pytest.mark.parametrize("horizon", [None, 2])
def test_labels_blanks_counts_traits_and_endings_are_simulated(horizon):
    names = ["mood", "gauge", "count", "trait"]
    spec = {
        "columns": {"state": names, "next_state": [f"next_{name}" for name in names]},
        "missing_state": "keep",
    }
    policy = {"kind": "constant", "action": 1}
    evaluation = fit(shop(), policy, spec, gamma=0.75, horizon=horizon, model=QUICK)
    (item,) = ask(evaluation, states=[["busy", None, 5, 0.5]], actions=[0])
    later = np.arange(1, horizon or 100)
    assert evaluation.result.diagnostics["mean_from"] == "simulator"
    assert item.mean == pytest.approx(4.5 + 0.6**later @ (1 + 0.6**later + 0.3 + 0.5 + 0.5 + 1), abs=0.2)


def test_the_log_refutes_a_simulator_that_cannot_follow_it():
    # The next state is far out on one side or the other, by a pattern that noise added to a mean blurs.
    rng = np.random.default_rng(0)
    state = rng.uniform(-2, 2, 3_000)
    is_far = rng.random(3_000) < np.where(state > 0, 0.5, 0)
    wide, narrow = 1.9 * rng.choice([-1, 1], 3_000), rng.choice([-1.35, 1.35], 3_000)
    following = np.where(state > 0, is_far * wide, narrow) + rng.normal(0, 0.02, 3_000)
    table = {"state": state, "action": 0, "reward": np.cos(2.3 * state), "next_state": following}
    evaluation = fit(table, gamma=0.5, model=QUICK | {"steps": 400})
    assert evaluation.result.diagnostics["mean_from"] == "log"
    assert "small_log" in [reason.check for reason in evaluation.result.verdict.reasons]


def test_a_state_that_never_changes():
    table = gaussian_walk(1_000).with_columns(next_state="state")
    (item,) = ask(fit(table, gamma=0.5, model=QUICK), states=[0.5])
    assert item.mean == pytest.approx(2, abs=0.2)


def test_simulation_can_be_turned_off_but_not_forced_on_a_policy_that_cannot_act():
    table, model = gaussian_walk(300), {"kind": "neural", "steps": 60}
    assert fit(table, gamma=0.5, model=model | {"simulate": False}).result.diagnostics["mean_from"] == "log"
    with pytest.raises(FdeError, match="can act in any state"):
        fit(table, {"kind": "behavior"}, gamma=0.5, model=model | {"simulate": True})
