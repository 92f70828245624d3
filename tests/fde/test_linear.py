import numpy as np
import pytest

from benchmarks.paper import lqr
from fde import methods
from fde.errors import FdeError
from fde.evaluation import Evaluation
from tests.logs import LEVELS, ask, fit, gaussian_walk, gaussian_walk_truth, w1

ALWAYS_1 = {"kind": "constant", "action": 1}


@pytest.mark.parametrize("model", [{}, {"features": "polynomial"}], ids=str)
def test_a_gaussian_with_a_learnt_spread(model):
    evaluation = Evaluation.from_bytes(
        fit(gaussian_walk(), ALWAYS_1, gamma=0.8, model={"kind": "linear"} | model).to_bytes()
    )
    items = ask(evaluation, states=[-1, 1], actions=[0, 1], quantiles=LEVELS.tolist())
    truth, std = gaussian_walk_truth([-1, 1], [0, 1], 0.8)
    assert w1(items, truth) < std / 20
    assert [item.mean for item in ask(evaluation, states=[100, 0], actions=[0, 2])] == [None, None]


@pytest.mark.parametrize(
    "name", [info.name for info in methods.BUILT_IN if info.principled and "scalar" in info.returns]
)
def test_every_principled_method_solves_the_regulator(name):
    assert lqr.error(rows=1_000, seed=0, method=name) < 0.2


def test_the_papers_rule_for_splitting():
    assert lqr.fit(rows=1_000, seed=0, split=True).result.settings.split == 17


def test_an_action_outside_the_span_of_collinear_features_is_unsupported():
    # The log only ever rotates the state, so it cannot tell the state's cost from the action's.
    rotated, shrunk = ask(lqr.fit(rows=300, seed=0), states=[[0.5, 0]] * 2, actions=[[0, 0.5], [0, 0.1]])
    assert (rotated.support.supported, shrunk.mean) == (True, None)


def test_features_that_enlarge_their_errors_diverge():
    state = np.linspace(0.5, 1, 50)
    table = {"state": state, "action": 0, "reward": 1, "next_state": 1.2 * state}
    with pytest.raises(FdeError, match="diverges"):
        fit(table, gamma=0.9, model={"kind": "linear", "features": "quadratic_form"})


def test_a_linear_cdf_matches_rollouts_of_a_linear_mdp():
    rng = np.random.default_rng(0)

    def step(share):
        is_first = rng.random(len(share)) < share
        return np.where(is_first, 2, rng.uniform(-3, -1, len(share))), rng.beta(np.where(is_first, 3, 1), 2)

    share = rng.random(20_000)
    reward, following = step(share)
    table = {
        "state": np.c_[share, 1 - share],
        "action": 0,
        "reward": reward,
        "next_state": np.c_[following, 1 - following],
    }
    evaluation = fit(table, gamma=0.5, model={"kind": "linear", "family": "cdf"})

    returns, share = 0, np.full(50_000, 0.8)
    for power in range(20):
        reward, share = step(share)
        returns += 0.5**power * reward
    assert (
        w1(ask(evaluation, states=[[0.8, 0.2]], quantiles=LEVELS.tolist()), np.quantile(returns, LEVELS))
        < 0.03 * returns.std()
    )
    with pytest.raises(FdeError, match="sum to 1"):
        ask(evaluation, states=[[0.8, 0.8]])
