"""Runs a simulator: logs under the behaviour policy, and Monte Carlo truth under the target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
CACHE = Path(__file__).parents[1] / ".cache"
PAIRS = 64
ROLLOUTS = 4000
NEGLIGIBLE_DISCOUNT = 1e-4


@dataclass(frozen=True)
class Controller:
    """A linear policy, written apart from the product's so that truth does not rest on it."""

    weights: Any
    bias: Any
    randomness: float
    """Epsilon for discrete actions, the noise's standard deviation for continuous ones."""
    clip: tuple[float, float] | None = None
    """Set for continuous actions only."""

    def act(self, states: Array, rng: Generator) -> Array:
        outputs = states @ np.transpose(self.weights) + self.bias
        if self.clip:
            return np.clip(outputs + self.randomness * rng.standard_normal(outputs.shape), *self.clip)
        at_random = rng.integers(outputs.shape[1], size=len(states))
        return np.where(rng.random(len(states)) < self.randomness, at_random, outputs.argmax(1))

    def with_randomness(self, randomness: float) -> Self:
        return replace(self, randomness=randomness)

    def spec(self) -> dict[str, Any]:
        linear = {
            "kind": "linear",
            "weights": np.asarray(self.weights, float).tolist(),
            "bias": np.asarray(self.bias, float).tolist(),
        }
        if self.clip:
            return linear | {"output": "action", "noise_std": self.randomness, "clip": self.clip}
        return linear | {"output": "q_values", "epsilon": self.randomness}


@dataclass(frozen=True)
class Problem:
    name: str
    gamma: float
    rows: int
    time_limit: int
    reset: Callable[[int, Generator], Array]
    step: Callable[[Array, Array, Generator], tuple[Array, Array, Array]]
    """Gives next states, rewards and whether each episode has ended."""
    target: Controller
    behavior: Controller


def _episodes(problem: Problem, policy: Controller, count: int, rng: Generator) -> dict[str, Array]:
    states, episodes, steps = problem.reset(count, rng), np.arange(count), []
    for step in range(problem.time_limit):
        actions = policy.act(states, rng)
        following, rewards, ended = problem.step(states, actions, rng)
        timeouts = ~ended & (step == problem.time_limit - 1)
        steps.append((episodes, states, actions, rewards, following, ended, timeouts))
        states, episodes = following[~ended], episodes[~ended]
        if not len(states):
            break
    episode_of_row, *columns = map(np.concatenate, zip(*steps, strict=True))
    order = np.argsort(episode_of_row, kind="stable")
    keys = ("observations", "actions", "rewards", "next_observations", "terminals", "timeouts")
    return {key: column[order] for key, column in zip(keys, columns, strict=True)}


def collect_log(problem: Problem, seed: int) -> dict[str, Array]:
    """A log with D4RL's keys."""
    rng = np.random.default_rng([1, seed])
    batches: list[dict[str, Array]] = []
    while sum(len(batch["rewards"]) for batch in batches) < problem.rows:
        count = problem.rows // problem.time_limit + 1
        batches.append(_episodes(problem, problem.behavior, count, rng))
    log = {key: np.concatenate([b[key] for b in batches])[: problem.rows] for key in batches[0]}
    log["timeouts"][-1] = not log["terminals"][-1]
    return log


def roll_out(problem: Problem, states: Array, actions: Array, rng: Generator) -> Array:
    """One return for each pair, with no time limit."""
    returns, running, discount = np.zeros(len(states)), np.arange(len(states)), 1.0
    while len(running) and discount > NEGLIGIBLE_DISCOUNT:
        states, rewards, ended = problem.step(states, actions, rng)
        returns[running] += discount * rewards
        states, running, discount = states[~ended], running[~ended], discount * problem.gamma
        actions = problem.target.act(states, rng)
    return returns


def truth(problem: Problem) -> dict[str, Array]:
    """Pairs that the target policy visits, with sorted returns of shape (pairs, rollouts)."""
    path = CACHE / f"{problem.name}.npz"
    if not path.exists():
        rng = np.random.default_rng(0)
        visits = _episodes(problem, problem.target, 200, rng)
        rows = rng.choice(len(visits["rewards"]), PAIRS, replace=False)
        states, actions = visits["observations"][rows], visits["actions"][rows]
        returns = [
            roll_out(problem, states[[pair] * ROLLOUTS], actions[[pair] * ROLLOUTS], rng)
            for pair in range(PAIRS)
        ]
        CACHE.mkdir(exist_ok=True)
        np.savez(path, states=states, actions=actions, returns=np.sort(returns))
    return dict(np.load(path))
