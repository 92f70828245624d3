from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch

from benchmarks.accuracy import ours
from benchmarks.accuracy.simulation import collect_log
from benchmarks.accuracy.tuning_problems import warehouse
from fde import archive
from fde.errors import FdeError
from fde.evaluation import Evaluation, evaluate
from fde.neural.network import Network
from fde.neural.rows import RUN_LENGTH, sum_along_runs
from tests.fde.test_policies import model
from tests.logs import UNIFORM, ask, fit, gaussian_walk, read

BRIEF = {"kind": "neural", "steps": 60}
RNG = np.random.default_rng(0)


def test_the_written_backward_pass_is_autograds():
    network = Network.random([3, 5, 4, 2], RNG, torch.device("cpu"))
    inputs, slope, gradient = torch.randn(7, 3), torch.randn(7, 2), network.copy()
    network.backward(network.forward(inputs)[1], slope, gradient)
    tracked = Network([layer.clone().requires_grad_() for layer in network.layers])
    for written, automatic in zip(
        gradient.layers, torch.autograd.grad(tracked.forward(inputs)[0], tracked.layers, slope), strict=True
    ):
        torch.testing.assert_close(written, automatic)


def test_sums_along_runs_follow_their_recursion():
    terms, carry = torch.randn(2 * RUN_LENGTH, 1), torch.rand(2 * RUN_LENGTH)
    expected = terms.clone()
    for row in reversed(range(len(terms))):
        if (row + 1) % RUN_LENGTH:
            expected[row] += carry[row] * expected[row + 1]
    torch.testing.assert_close(sum_along_runs(terms, carry), expected)


def test_the_same_seed_gives_the_same_result_and_so_does_its_stored_form():
    first, again, other = (fit(gaussian_walk(500), gamma=0.5, model=BRIEF, seed=seed) for seed in (1, 1, 2))
    query = {"states": [0.3], "parameters": True}
    assert (
        ask(first, **query)
        == ask(again, **query)
        == ask(Evaluation.from_bytes(first.to_bytes()), **query)
        != ask(other, **query)
    )


def test_a_fit_resumes_from_a_checkpoint_to_the_same_result():
    class Checkpoints:
        def __init__(self, start=None):
            self.saved, self.load, self.is_due = [], lambda: start, lambda: True
            self.save = self.saved.append

    log, whole = read(gaussian_walk(2_000)), Checkpoints()
    expected = evaluate(log, UNIFORM, gamma=0.5, model=BRIEF, checkpoints=whole)
    resumed = Checkpoints(whole.saved[-5])
    assert ask(evaluate(log, UNIFORM, gamma=0.5, model=BRIEF, checkpoints=resumed)) == ask(expected)
    assert len(resumed.saved) == 4


def test_a_checkpoint_of_other_stages_is_not_resumed():
    stale = archive.pack(
        archive.Stored({"shape.0": np.zeros((1, 1)), "shape.position": np.array([60, 9])}, {})
    )
    checkpoints, log = SimpleNamespace(load=lambda: stale, is_due=lambda: False), read(gaussian_walk(300))
    fresh, resumed = (
        evaluate(log, UNIFORM, gamma=0, model=BRIEF, checkpoints=c) for c in (None, checkpoints)
    )
    assert ask(resumed) == ask(fresh)


def test_a_fit_that_diverges_fails_and_says_so():
    with pytest.raises(FdeError) as failure:
        fit(gaussian_walk(500), gamma=0.9, model=BRIEF | {"learning_rate": 1e4})
    assert failure.value.code == "diverged"


def test_a_long_horizon_and_a_huge_offset_lose_no_precision():
    table = gaussian_walk(4_000).with_columns(reward=1e9 + RNG.normal(size=4_000))
    initial = fit(table, gamma=0.995).result.initial
    assert initial.mean == pytest.approx(table["reward"].mean() * 200, abs=3)
    assert initial.std == pytest.approx(1 / np.sqrt(1 - 0.995**2), rel=0.1)


def test_a_constant_reward_gives_a_certain_return():
    initial = fit(gaussian_walk(300).with_columns(reward=2), gamma=0.5, model=BRIEF).result.initial
    assert initial.quantiles == pytest.approx([4] * 5)


def test_survival_comes_back_as_exact_atoms():
    state = RNG.normal(size=6_000)
    table = {
        "state": state,
        "action": 0,
        "reward": 1 * (RNG.random(6_000) < 1 / (1 + np.exp(-state))),
        "terminated": True,
    }
    (item,) = ask(fit(table, gamma=1), states=[1.0], cdf=[0], parameters=True)
    assert item.parameters["atoms"] == [0, 1]
    assert item.cdf == pytest.approx([1 / (1 + np.e)], abs=0.03)


def cautious_log(rows=6_000):
    """Action 1 pays 1, but is never taken above a state of 1. States are drawn afresh."""
    state = RNG.normal(size=rows)
    action = (RNG.random(rows) < 0.5) & (state < 1)
    return pl.DataFrame(
        {"state": state, "action": 1 * action, "reward": 1 * action + RNG.choice([-0.5, 0.5], rows)}
    )


@pytest.mark.parametrize(
    ("table", "action", "named"),
    [
        (cautious_log(), 2, "takes 2"),
        (cautious_log(), 1, r"takes 1.*where state is between 1\.\d+ and"),
        (cautious_log().with_columns(action=RNG.uniform(-1, 1, 6_000)), 1.5, "far from those logged"),
        (
            cautious_log().with_columns(action=pl.col("state") + RNG.normal(0, 0.1, 6_000)),
            0.0,
            "far from those logged",
        ),
    ],
    ids=["never logged", "never logged there", "outside the range", "outside the range there"],
)
def test_actions_that_the_log_cannot_speak_for(table, action, named):
    with pytest.raises(FdeError, match=named) as refusal:
        fit(table, {"kind": "constant", "action": action}, gamma=0.5)
    assert refusal.value.code == "insufficient_coverage"


# With the chance 0.16 a state is unsupported. There the log earns 0, and the worst return is -1.
@pytest.mark.parametrize(
    ("on_unsupported", "mean"), [("behavior", 1 + 0.84), ("worst_case", 1 + 0.5 * 0.68 / 0.58)]
)
def test_a_hybrid_and_its_share(on_unsupported, mean):
    evaluation = fit(
        cautious_log(), {"kind": "constant", "action": 1}, gamma=0.5, on_unsupported=on_unsupported
    )
    known, untried, far = ask(evaluation, states=[0, 2, 50], actions=[1, 1, 0])
    assert known.support.unsupported_share == pytest.approx(0.5 * 0.16 / 0.58, abs=0.03)
    assert known.mean == pytest.approx(mean, abs=0.08)
    assert (known.hybrid, untried.mean, far.mean) == (True, None, None)
    assert evaluation.result.verdict.reasons[0].check == "coverage"


@pytest.mark.parametrize(("rows", "columns"), [(300, 3), (500, 10)])
@pytest.mark.parametrize("is_continuous", [False, True])
def test_a_small_log_of_random_actions_has_no_gaps(rows, columns, is_continuous):
    rng = np.random.default_rng(0)
    state, following = rng.normal(size=(2, rows, columns))
    action = rng.uniform(-1, 1.1, rows) if is_continuous else rng.integers(3, size=rows)
    table = {"state": state, "action": action, "reward": state[:, 0], "next_state": following}
    evaluation = fit(table, {"kind": "constant", "action": 1}, gamma=0, model=BRIEF | {"steps": 150})
    assert evaluation.result.initial.support.supported


def test_rare_exploration_is_not_taken_for_a_gap():
    state = RNG.normal(size=(20_000, 3))
    action = np.where(RNG.random(20_000) < 0.06, RNG.integers(3, size=20_000), state.argmax(1))
    evaluation = fit({"state": state, "action": action, "reward": state[:, 0]}, gamma=0.9, model=BRIEF)
    assert evaluation.result.initial.support.unsupported_share == 0


def test_images_go_through_a_frozen_encoder():
    brightness = RNG.integers(200, size=3_000)
    images = (brightness[:, None] + RNG.integers(20, size=(3_000, 16))).astype(np.uint8)
    log = read(
        {
            "state": images,
            "action": 0,
            "reward": brightness / 100 + RNG.normal(0, 0.2, 3_000),
            "terminated": True,
        }
    )
    encoder = model(
        "(float[1,4,4] x) => (float[1,4] y)", "y = ReduceMean<axes=[1], keepdims=0>(x)"
    ).SerializeToString()
    evaluation = Evaluation.from_bytes(evaluate(log, UNIFORM, gamma=1, encoder=encoder).to_bytes())
    (item,) = ask(evaluation, states=[[[160] * 4] * 4])
    assert (item.mean, item.std) == pytest.approx((1.5, 0.2), abs=0.04)


def test_a_thin_log_does_not_blow_up_the_spread_and_is_doubted():
    problem = replace(warehouse(), rows=1_000)
    result = ours.fit(problem, collect_log(problem, 1)).result
    # The true standard deviation is about 100.
    assert result.initial.std < 500
    assert result.verdict.level == "doubtful"
