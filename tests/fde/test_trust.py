import numpy as np
import polars as pl
import pytest
from scipy import stats

from fde.errors import FdeError
from tests.logs import LEVELS, ask, fit, gaussian_walk, w1
from tests.service import slow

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


def echoes():
    """Each action pays a step later, and the state does not say what the last one was."""
    return visits().with_columns(reward=pl.col("reward") + 2 * pl.col("action").shift(fill_value=0))


def half_width(interval):
    return (interval[1] - interval[0]) / 2


@pytest.mark.parametrize(
    ("kind", "replicates", "tolerance"),
    [("tabular", 200, 0.15), ("linear", 40, 0.25), pytest.param("neural", 10, 0.6, marks=slow)],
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
        (echoes(), {"gamma": 0.5}, "markov"),
        (visits(trait=1), {"gamma": 1, "horizon": 6}, "markov"),
        (visits(trait=1), {"gamma": 0.9, "model": {"kind": "linear"}}, "markov"),
        (
            visits().with_columns(reward=pl.col("reward") - 500 * (pl.int_range(3_200) == 9)),
            {"gamma": 1},
            "tail",
        ),
    ],
    ids=[
        "a hidden trait",
        "few rows",
        "little training",
        "a small log",
        "a late effect",
        "a horizon",
        "a linear model",
        "one disaster",
    ],
)
def test_the_verdict_names_what_is_wrong(table, settings, check):
    verdict = fit(table, ALWAYS_1, **settings).result.verdict
    assert verdict.level == "doubtful"
    assert check in [reason.check for reason in verdict.reasons]


def test_the_verdict_names_the_reward_column_that_is_in_doubt():
    table = visits(2_000, 4).with_columns(pain=visits(2_000, 4, trait=1)["reward"])
    result = fit(table, ALWAYS_1, {"columns": {"reward": ["reward", "pain"]}}, gamma=1).result
    assert [(reason.check, reason.detail[:5]) for reason in result.verdict.reasons] == [("markov", "pain:")]


@pytest.mark.parametrize("kind", ["tabular", "linear"])
def test_the_held_out_error_of_an_average_is_that_of_leaving_each_row_out(kind):
    rewards = np.random.default_rng(0).normal(size=12)
    table = {"state": 0, "action": 0, "reward": rewards, "terminated": True}
    errors = [reward - np.delete(rewards, row).mean() for row, reward in enumerate(rewards)]
    found = fit(table, gamma=1, model={"kind": kind}).result.diagnostics
    assert found["held_out_bellman_error"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def test_a_sound_network_is_calibrated_on_held_out_rows():
    table, model = gaussian_walk(16_000), {"kind": "neural", "simulate": False}
    result = fit(table, ALWAYS_1, gamma=0.5, model=model).result
    found = result.diagnostics
    assert found["held_out_rows"] == pytest.approx(1_500, abs=32)
    # The reward's noise, and that of the next state times its discounted slope of 4/3.
    assert found["held_out_bellman_error"] == pytest.approx(np.hypot(1, 1 / 3), rel=0.08)
    assert found["held_out_calibration"] == pytest.approx(0.91, abs=0.03)
    assert result.verdict.level == "sound"


def test_a_network_does_not_memorise_a_log_of_many_idle_columns():
    rng = np.random.default_rng(0)
    table = {"state": rng.normal(size=(2_000, 100)), "action": 0, "reward": rng.normal(size=2_000)}
    items = ask(fit(table, gamma=0), states=rng.normal(size=(50, 100)).tolist(), quantiles=LEVELS.tolist())
    assert np.mean([item.std for item in items]) == pytest.approx(1, abs=0.08)
    # Least squares on these columns would be off by about 0.18.
    assert w1(items, stats.norm.ppf(LEVELS)) < 0.25


def test_a_shape_that_has_not_been_learnt_is_miscalibrated():
    table = gaussian_walk(10_000).with_columns(
        reward=np.random.default_rng(0).choice([-1, 0, 1], 10_000, p=[0.1, 0.8, 0.1])
    )
    result = fit(
        table.with_columns(pl.col("reward") + table["state"] / 100),
        gamma=0,
        model={"kind": "neural", "steps": 1},
    ).result
    assert "calibration" in [reason.check for reason in result.verdict.reasons]


@pytest.mark.parametrize("is_logged", [False, True])
def test_cross_checks_with_continuous_actions(is_logged):
    rng, model = np.random.default_rng(0), {"kind": "neural", "steps": 100}
    action = rng.normal(size=4_000).clip(-1, 1)
    density = np.where(np.abs(action) == 1, stats.norm.cdf(-1), stats.norm.pdf(action))
    table = visits(4_000, 1).with_columns(action=action, reward=3 * action, propensity=density)
    policy = {"kind": "constant", "action": 0.5, "noise_std": 0.5, "clip": [-1, 1]}
    checks = fit(
        table if is_logged else table.drop("propensity"), policy, gamma=1, model=model
    ).result.cross_checks
    truth = 3 * rng.normal(0.5, 0.5, 10**6).clip(-1, 1).mean()
    assert [check.mean for check in checks] == pytest.approx([truth] * (1 + is_logged), abs=0.06)
