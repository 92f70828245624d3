import numpy as np
import polars as pl
import pytest

from fde.errors import FdeError
from tests.logs import ask, fit, gaussian_walk

ALWAYS_1 = {"kind": "constant", "action": 1}


def visits(episodes=400, length=8, trait=0.0, seed=0):
    """Action 1 pays 1 more. Each episode may have a hidden trait that shifts all its rewards."""
    rng, rows = np.random.default_rng(seed), episodes * length
    episode, step = np.divmod(np.arange(rows), length)
    action = rng.integers(2, size=rows)
    reward = action + rng.normal(size=rows) + trait * rng.normal(size=episodes)[episode]
    return pl.DataFrame(
        {
            "episode": episode,
            "state": step,
            "action": action,
            "reward": reward,
            "terminated": step == length - 1,
            "propensity": 0.5,
        }
    )


def half_width(interval):
    return (interval[1] - interval[0]) / 2


@pytest.mark.parametrize(
    ("kind", "replicates", "tolerance"), [("tabular", 200, 0.15), ("linear", 40, 0.25), ("neural", 10, 0.6)]
)
def test_the_interval_of_a_plain_average_is_the_textbooks(kind, replicates, tolerance):
    table = visits(2_500, length=1).with_columns(action=0)
    (item,) = ask(fit(table, gamma=1, replicates=replicates, model={"kind": kind}), cdf=[0.5])
    assert half_width(item.intervals.mean) == pytest.approx(1.96 * table["reward"].std() / 50, rel=tolerance)
    assert item.intervals.cvar[0][0] < item.cvar[0] < item.intervals.cvar[0][1]
    assert half_width(item.intervals.cdf[0]) == pytest.approx(1.96 * 0.5 / 50, rel=0.2 + tolerance)


def test_resampling_by_the_truly_independent_unit_widens_the_interval():
    table = pl.concat(
        [
            visits(100, 1).with_columns(patient="episode", episode=pl.col("episode") + 100 * copy)
            for copy in range(9)
        ]
    )
    widths = [
        half_width(fit(table, gamma=1, replicates=200, resample_by=by).result.initial.intervals.mean)
        for by in (None, "patient")
    ]
    assert widths[1] / widths[0] == pytest.approx(3, rel=0.2)


def test_too_few_units_are_refused():
    with pytest.raises(FdeError, match="independent units"):
        fit(visits(3), gamma=1, replicates=10)


def test_cross_checks_agree_with_a_known_return():
    result = fit(visits(4_000, length=3), ALWAYS_1, gamma=1).result
    robust, sampled = result.cross_checks
    assert (robust.mean, sampled.mean) == pytest.approx((3, 3), abs=0.25)
    assert (sampled.propensities, sampled.effective_sample_size) == ("logged", pytest.approx(500, rel=0.1))
    assert [level for _, level in sampled.cdf] == pytest.approx(result.levels.quantiles, abs=0.06)
    assert result.diagnostics["standard_error"] == pytest.approx(np.sqrt(3 / 2_000), rel=0.05)
    assert result.verdict.level == "sound"


@pytest.mark.parametrize(
    ("table", "settings", "check"),
    [
        (visits(trait=1), {"gamma": 1}, "markov"),
        (visits(30), {"gamma": 1}, "data"),
        (gaussian_walk(2_000), {"gamma": 0.9, "model": {"kind": "neural", "steps": 100}}, "convergence"),
        (gaussian_walk(500), {"gamma": 0}, "small_log"),
    ],
    ids=["a hidden trait", "few rows", "little training", "a small log"],
)
def test_the_verdict_names_what_is_wrong(table, settings, check):
    verdict = fit(table, ALWAYS_1, **settings).result.verdict
    assert verdict.level == "doubtful"
    assert check in [reason.check for reason in verdict.reasons]
