"""Tables against closed forms, and against rollouts of the log's own MDP."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fde.errors import FdeError
from fde.evaluation import Evaluation
from tests.logs import LEVELS, ask, fit, geometric_chain, w1

TABULAR = {"kind": "tabular"}


def rows(*transitions):
    """State, action, reward and next state, which is None for an ending."""
    table = pl.DataFrame(
        list(transitions), ["state", "action", "reward", "next_state"], orient="row", strict=False
    )
    return table.with_columns(terminated=pl.col("next_state").is_null())


def always(action):
    return {"kind": "constant", "action": action}


@settings(max_examples=12)
@given(
    st.integers(0, 10**6), st.sampled_from([0, 0.5, 0.95, 1]), st.booleans(), st.sampled_from([None, 1, 4])
)
def test_random_mdps_match_their_rollouts(seed, gamma, whole_rewards, horizon):
    rng, count, scale = np.random.default_rng(seed), 240, 10.0 ** (seed % 13 - 6)
    state, action = np.arange(count) % 4, np.arange(count) // 4 % 2
    reward = rng.normal(0, 2, (4, 2))[state, action] + rng.standard_t(3, count)
    reward = scale * (reward.round() if whole_rewards else reward)
    following, ends = (state + rng.integers(2, size=count) + action) % 4, rng.random(count) < 0.15
    table = {"state": state, "action": action, "reward": reward, "next_state": following, "terminated": ends}

    evaluation = fit(table, always(1) | {"epsilon": 0.6}, gamma=gamma, horizon=horizon, model=TABULAR)
    (item,) = ask(evaluation, states=[0], actions=[0], quantiles=LEVELS.tolist())

    returns, live, pair = np.zeros(100_000), np.arange(100_000), np.zeros(100_000, int)
    for step in range(horizon or 200):
        row = pair + 8 * rng.integers(count // 8, size=len(live))
        returns[live] += gamma**step * reward[row]
        live, row = live[~ends[row]], row[~ends[row]]
        pair = following[row] + 4 * (rng.random(len(row)) < 0.7)
    assert item.mean == pytest.approx(returns.mean(), abs=0.02 * returns.std())
    assert w1([item], np.quantile(returns, LEVELS, method="inverted_cdf")) < 0.025 * returns.std()


def test_a_long_horizon_is_not_widened_by_the_grid():
    rewards = stats.norm.ppf((np.arange(2_000) + 0.5) / 2_000) + 5
    (item,) = ask(
        fit({"state": 0, "action": 0, "reward": rewards, "next_state": 0}, gamma=0.999),
        quantiles=LEVELS.tolist(),
    )
    std = rewards.std() / np.sqrt(1 - 0.999**2)
    assert w1([item], 5_000 + std * stats.norm.ppf(LEVELS)) < 0.01 * std


def test_a_rare_disaster_blurs_neither_the_tail_nor_the_ordinary_returns():
    rewards = np.append(stats.norm.ppf((np.arange(9_999) + 0.5) / 9_999), -1e6)
    table = {"state": 0, "action": 0, "reward": rewards, "next_state": 0, "terminated": rewards < -100}
    (item,) = ask(fit(table, gamma=0.5), quantiles=[0.05, 0.95], cvar=[1e-4], cdf=[-9e5])
    assert item.quantiles == pytest.approx(np.array([-1.645, 1.645]) / np.sqrt(0.75), abs=0.05)
    assert (item.cvar[0], item.cdf[0]) == pytest.approx((-1e6, 1e-4), rel=0.01)


@pytest.mark.parametrize("gamma", [0, 0.5])
def test_a_huge_offset_hides_no_spread(gamma):
    rewards = 1e9 + stats.norm.ppf((np.arange(500) + 0.5) / 500)
    table = {"state": 0, "action": 0, "reward": rewards, "next_state": 0}
    (item,) = ask(fit(table, gamma=gamma), quantiles=LEVELS.tolist())
    assert w1([item], 1e9 / (1 - gamma) + stats.norm.ppf(LEVELS) / np.sqrt(1 - gamma**2)) < 0.01


def test_certain_returns_have_no_spread():
    items = ask(fit(rows((0, 0, 1.0, 1), (1, 0, 0.3, 0)), gamma=0.9), states=[0, 1], quantiles=[0.001, 0.999])
    assert np.ravel([item.quantiles for item in items]) == pytest.approx(np.repeat([1.27, 1.2], 2) / 0.19)


def test_survival_comes_back_as_two_exact_atoms():
    table = rows((0, 0, 0, 0), (0, 0, 1, None), (0, 0, 1, None), (0, 0, 1, None), (0, 0, 0, None))
    parameters = ask(fit(table, gamma=1), parameters=True)[0].parameters
    assert (parameters["atoms"], parameters["probabilities"]) == ([0, 1], pytest.approx([0.25, 0.75]))


def test_row_weights_count_as_repeats():
    table = rows((0, 0, 1, None), (0, 0, 5, None)).with_columns(sample_weight=pl.Series([3, 1]))
    assert fit(table, gamma=1).result.initial.mean == pytest.approx(2)


# From state 0, half of the rows lead to state 1, where only action 0 was ever taken.
FORK = rows((0, 1, 1, 1), (0, 1, 1, None), (1, 0, 4, None), (2, 1, -2, None)).with_columns(
    episode=pl.Series([0, 1, 0, 2])
)


@pytest.mark.parametrize(("on_unsupported", "later"), [("behavior", 4), ("worst_case", -2)])
def test_the_unsupported_share_is_exact_and_the_hybrid_is_labelled(on_unsupported, later):
    evaluation = fit(FORK, always(1), gamma=0.8, on_unsupported=on_unsupported)
    hybrid, plain, unlogged = ask(evaluation, states=[0, 2, 1], actions=[1, 1, 1])
    assert hybrid.support.unsupported_share == pytest.approx(0.8 / 2)
    assert hybrid.mean == pytest.approx(1 + 0.4 * later)
    assert evaluation.result.initial.support.unsupported_share == pytest.approx(0.4 * 2 / 3)
    assert (evaluation.result.hybrid, hybrid.hybrid, plain.hybrid, unlogged.mean) == (True, True, False, None)


def test_poor_coverage_fails_and_names_the_gap():
    with pytest.raises(FdeError, match=r"26\.7%.*never shows 1 in state 1") as refusal:
        fit(FORK, always(1), gamma=0.8)
    assert refusal.value.code == "insufficient_coverage"


def test_a_pair_that_leads_out_of_the_log_gets_no_estimate_though_the_job_stands():
    table = pl.concat(
        [FORK, *(FORK[3].with_columns(episode=pl.lit(number, pl.Int64)) for number in range(3, 100))]
    )
    evaluation = fit(table, always(1), gamma=0.8)
    risky, safe = ask(evaluation, states=[0, 2])
    assert (risky.mean, safe.mean) == (None, -2)
    assert "40.0%" in risky.reason
    assert evaluation.risk_table()["mean"].to_list() == [None, 4, -2]


def test_a_state_seen_only_as_a_next_state_is_unsupported_not_terminal():
    with pytest.raises(FdeError, match="any action in state 1"):
        fit(rows((0, 0, 1, 1), (0, 0, 1, 0)), gamma=0.9, model=TABULAR)


def test_a_policy_must_speak_for_the_states_that_it_reaches():
    policy = {"kind": "tabular", "rows": [{"state": 0, "action": 1}, {"state": 2, "action": 1}]}
    with pytest.raises(FdeError, match="no row for: 1"):
        fit(FORK, policy, gamma=0.8)


def test_gamma_1_needs_the_policys_episodes_to_end():
    table = rows((0, "stay", 1, 0), (0, "leave", 0, None))
    with pytest.raises(FdeError, match="never end"):
        fit(table, always("stay"), gamma=1)
    assert fit(table, always("stay"), gamma=1, horizon=7).result.initial.quantiles == [7] * 5


def test_a_state_that_pays_nothing_for_ever_is_an_ending():
    table = rows((0, 0, 3, 1), (0, 0, 1, None), (1, 0, 0, 1))
    assert ask(fit(table, gamma=1, model=TABULAR), states=[0])[0].mean == pytest.approx(2)


def test_vector_returns_are_exact_for_any_weighted_sum():
    table = (
        geometric_chain(0.25)
        .rename({"reward": "reward_0"})
        .with_columns(reward_1=pl.col("terminated") * 3.0 - 1)
    )
    evaluation = Evaluation.from_bytes(fit(table, gamma=1).to_bytes())
    # The returns are T and 3 - T, so their sum is certain.
    (joint,), (total,) = ask(evaluation), ask(evaluation, weights=[1, 1])
    assert np.ravel(joint.covariance) == pytest.approx([12, -12, -12, 12], rel=1e-5)
    assert joint.components["reward_1"].mean == pytest.approx(-1)
    assert total.quantiles == pytest.approx([3] * 5)
    assert ask(evaluation, weights=[-2, 0], quantiles=[0.9])[0].quantiles == [-2]


def test_many_repeated_pairs_keep_their_order():
    evaluation = fit(rows((0, 0, 1, None), (0, 1, 2, None), (1, 0, 3, None), (1, 1, 4, None)), gamma=1)
    states, actions = np.random.default_rng(0).integers(2, size=(2, 400))
    items = ask(evaluation, states=states.tolist(), actions=actions.tolist())
    assert [item.mean for item in items] == (1 + 2 * states + actions).tolist()
