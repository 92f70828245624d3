"""d3rlpy's FQE with 32 quantile heads, as it comes or tuned."""

from types import SimpleNamespace
from typing import Any

import d3rlpy
import numpy as np
import torch
from d3rlpy.dataset import Transition, TransitionMiniBatch

from benchmarks.accuracy.simulation import Array, Problem, collect_log, truth

STEPS = 30_000
TUNED_SPREAD = 30


def _batches(log: dict[str, Array], size: int, rng: np.random.Generator) -> Any:
    """Goes through d3rlpy's own batching, but keeps the rows that its episodes would drop."""
    states, following = (log[key].astype("f") for key in ("observations", "next_observations"))
    actions, rewards = log["actions"].reshape(len(states), -1), log["rewards"][:, None].astype("f")
    while True:
        yield TransitionMiniBatch.from_transitions(
            [
                Transition(
                    observation=states[row],
                    action=actions[row],
                    reward=rewards[row],
                    next_observation=following[row],
                    next_action=actions[row],
                    terminal=float(log["terminals"][row]),
                    interval=1,
                    rewards_to_go=rewards[row : row + 1],
                )
                for row in rng.integers(len(states), size=size)
            ]
        )


def fit(problem: Problem, seed: int, tuned: bool, pairs: dict[str, Array] | None = None) -> Array:
    """Returns the sorted quantile heads at the given pairs, or else at the truth's."""
    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    rng, log, pairs = np.random.default_rng(seed), collect_log(problem, seed), pairs or truth(problem)
    states, continuous = log["observations"], problem.target.clip is not None
    centre, spread = (states.mean(0), states.std(0)) if tuned else (0, 1)
    # The tuning is generous: it reads the returns' spread off the truth.
    reward_scale = TUNED_SPREAD / pairs["returns"].std() if tuned else 1
    log["rewards"] = log["rewards"] * reward_scale
    for key in ("observations", "next_observations"):
        log[key] = (log[key] - centre) / spread
    # As it comes, FQE asks the policy for its best action.
    policy = problem.target if tuned else problem.target.with_randomness(0)

    def next_actions(scaled: torch.Tensor) -> torch.Tensor:
        actions = torch.as_tensor(policy.act(scaled.numpy() * spread + centre, rng))
        return actions.float() if continuous else actions

    config = d3rlpy.ope.FQEConfig(
        gamma=problem.gamma,
        q_func_factory=d3rlpy.models.QRQFunctionFactory(n_quantiles=32),
        **({"learning_rate": 1e-3} if tuned else {}),
    )
    algo = SimpleNamespace(impl=SimpleNamespace(predict_best_action=next_actions))
    fqe = (d3rlpy.ope.FQE if continuous else d3rlpy.ope.DiscreteFQE)(algo, config)
    fqe.create_impl(states.shape[1:], len(problem.target.bias))
    for _, batch in zip(range(STEPS), _batches(log, config.batch_size, rng), strict=False):
        fqe.update(batch)

    network, asked = fqe.impl.modules.q_funcs[0], torch.tensor((pairs["states"] - centre) / spread).float()
    with torch.no_grad():
        if continuous:
            heads = network(asked, torch.tensor(pairs["actions"]).float()).quantiles
        else:
            heads = network(asked).quantiles[np.arange(len(asked)), pairs["actions"]]
    return np.sort(heads.numpy().reshape(len(asked), -1)) / reward_scale
