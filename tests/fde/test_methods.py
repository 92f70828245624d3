"""Every method as a choice in a job."""

import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy import stats

from fde import methods
from fde.errors import FdeError
from fde.evaluation import Evaluation
from tests.logs import LEVELS, ask, fit, gaussian_walk, gaussian_walk_truth, geometric_chain, w1
from tests.service import slow

ALWAYS_1 = {"kind": "constant", "action": 1}
STATES, ACTIONS = np.linspace(-1.5, 1.5, 8).tolist(), [0, 1] * 4
SCALAR = [info.name for info in methods.BUILT_IN if "scalar" in info.returns]


def walk_error(scale=1.0, **settings):
    table = gaussian_walk().with_columns(pl.col("reward") * scale)
    items = ask(
        fit(table, ALWAYS_1, gamma=0.8, **settings), states=STATES, actions=ACTIONS, quantiles=LEVELS.tolist()
    )
    truth, std = gaussian_walk_truth(STATES, ACTIONS, 0.8)
    return w1(items, scale * truth) / (scale * std)


@slow
@pytest.mark.parametrize("name", [name for name in SCALAR if methods.find_method(name).principled])
def test_a_principled_method_recovers_a_gaussian_return_at_any_scale(name):
    assert walk_error(scale=10.0 ** (3 * (SCALAR.index(name) % 5) - 6), method=name) < 0.1


@pytest.mark.parametrize(
    ("settings", "limit"),
    [
        pytest.param({"method": {"name": "energy", "beta": 1.5}}, 0.1, marks=slow),
        pytest.param({"method": "energy", "model": {"kind": "neural", "mean": "joint"}}, 0.15, marks=slow),
        pytest.param({"method": "qr"}, 0.15, marks=slow),
        pytest.param({"method": "iqn"}, 0.15, marks=slow),
        pytest.param({"method": "fle", "split": 25}, 0.5, marks=slow),
    ],
    ids=str,
)
def test_other_settings_and_baselines(settings, limit):
    assert walk_error(**settings) < limit


@pytest.mark.parametrize("name", ["energy", "kl"])
def test_two_peaks(name):
    rng, rows = np.random.default_rng(0), 6_000
    state = rng.normal(size=rows)
    reward = state / 2 + np.where(rng.random(rows) < 0.3, -3, 3) + rng.normal(0, 0.5, rows)
    evaluation = fit(
        {"state": state, "action": 0, "reward": reward, "terminated": True}, gamma=1, method=name
    )
    (item,) = ask(evaluation, states=[1.0], quantiles=[0.15, 0.65], cdf=[-1, 2])
    assert item.quantiles == pytest.approx([-2.5, 3.5], abs=0.2)
    assert item.cdf == pytest.approx([0.3, 0.3], abs=0.03)


@pytest.mark.parametrize("name", ["auto", pytest.param("coulomb", marks=slow)])
def test_a_vector_return_keeps_its_correlation(name):
    rng, rows = np.random.default_rng(0), 8_000
    rewards = rng.multivariate_normal([1, -200], [[1, -60], [-60, 10_000]], rows)
    table = {"state": rng.normal(size=rows), "action": 0, "reward": rewards}
    evaluation = Evaluation.from_bytes(fit(table, gamma=0.6, method=name).to_bytes())
    (joint,), (total,) = (
        ask(evaluation, states=[0.0], parameters=True),
        ask(evaluation, states=[0.0], weights=[100, 1]),
    )
    (a, both), (_, b) = joint.covariance
    assert both / np.sqrt(a * b) == pytest.approx(-0.6, abs=0.06)
    assert joint.components["reward_1"].mean == pytest.approx(-500, abs=12)
    assert total.std == pytest.approx(np.sqrt(8_000 / 0.64), rel=0.08)
    assert np.dot(joint.parameters["weights"], joint.parameters["means"]) == pytest.approx(
        [c.mean for c in joint.components.values()]
    )


def test_a_finite_horizon():
    items = ask(
        fit(gaussian_walk(8_000), ALWAYS_1, gamma=1, horizon=3),
        states=[-1, 1],
        actions=[0, 1],
        quantiles=LEVELS.tolist(),
    )
    std = np.sqrt(3 + 0.25 * (1.5**2 + 1))
    assert w1(items, np.array([[0.25], [4.75]]) + std * stats.norm.ppf(LEVELS)) < std / 10


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"method": "coulomb"}, "only for vector"),
        ({"method": "tvd", "model": {"kind": "tabular"}}, "solved exactly"),
        ({"method": "qr", "model": {"kind": "linear"}}, "quantile head"),
        ({"method": {"name": "kl", "beta": 1}}, "no parameter 'beta'"),
        ({"method": "kl", "model": {"kind": "linear", "family": "cdf"}}, "cramer only"),
        ({"model": {"kind": "tabular"}, "split": True}, "no iterations"),
        ({"model": {"kind": "tabular", "std": 1}}, "takes no std"),
        ({"model": {"kind": "linear"}, "horizon": 3}, "neural"),
    ],
)
def test_a_combination_that_makes_no_sense_is_refused(settings, reason):
    with pytest.raises(FdeError, match=reason):
        fit(geometric_chain(), gamma=0.9, **settings)


def test_another_package_can_add_a_method(tmp_path):
    (tmp_path / "plug-1.dist-info").mkdir()
    (tmp_path / "plug-1.dist-info/METADATA").write_text("Name: plug\nVersion: 1\n")
    (tmp_path / "plug-1.dist-info/entry_points.txt").write_text("[fde.methods]\nshifted = plug:INFO\n")
    (tmp_path / "plug.py").write_text(
        "from fde.methods import MethodInfo, Parameter\n"
        "by = Parameter(default=1, description='')\n"
        "INFO = MethodInfo(name='shifted', description='', factory='plug:make', parameters={'by': by})\n"
        "def make(by): return lambda model, backup, rng: (model.mean() - backup.mean() - by) ** 2\n"
    )
    script = (
        "from tests.logs import *\n"
        "model, method = {'kind': 'linear', 'std': 1}, {'name': 'shifted', 'by': 2}\n"
        "print(fit(geometric_chain(), gamma=0, model=model, method=method).result.initial.mean)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | {"PYTHONPATH": str(tmp_path)}
    )
    assert float(printed) == pytest.approx(3)
