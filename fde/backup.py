"""The Bellman backup (the paper's equation 4), which every model fits."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fde.arrays import Array, blocks
from fde.errors import FdeError
from fde.logs.transitions import AT_TIME_LIMIT, NEXT_UNKNOWN, TERMINAL, Transitions
from fde.specs.job import JobSettings

# Returns closer than this share of their range are the same.
RESOLUTION = 1e-13
FEW_RETURNS = 32
ROWS_PER_GROUP, MOST_GROUPS = 200, 256


@dataclass
class Backups:
    """For each row, the law of reward + discount · Z, with Z the return from the next observation."""

    reward: Array
    """(N, d)"""
    discount: Array
    """Zero where nothing follows."""
    next_index: Array
    """Negative where there is no next observation."""
    weight: Array
    """Zero for a row that is left out."""

    @classmethod
    def from_log(cls, log: Transitions, gamma: float, groups: Array) -> Self:
        """`groups` numbers the rows that count as the same state and action.

        A row that went on to an unlogged state cannot be backed up, and dropping it would make
        endings look likelier than they are. So the rows of its group that did go on carry its
        weight. Where there are none, it keeps its weight and leads to an unknown state.
        """
        weight = log.weights_of(slice(None))
        next_index = np.array(log.next_index)
        if gamma == 0:
            return cls(log.rewards, np.zeros(len(log)), np.full(len(log), TERMINAL), weight)
        weight[next_index == AT_TIME_LIMIT] = 0
        if (is_lost := next_index == NEXT_UNKNOWN).any():
            went_on = next_index >= 0
            lost, kept = (np.bincount(groups, weight * rows)[groups] for rows in (is_lost, went_on))
            weight[went_on] *= 1 + lost[went_on] / kept[went_on]
            weight[is_lost & (kept > 0)] = 0
        return cls(log.rewards, gamma * (next_index != TERMINAL), next_index, weight)

    def memory(self, horizon: int | None) -> float:
        """How many steps' variances add up to the return's."""
        fading = 1 - float(np.average(self.discount**2, weights=self.weight))
        return min(1 / max(fading, 1e-9), horizon or math.inf)


def similar_rows(log: Transitions, features: Array) -> Array:
    """Groups for `Backups.from_log` where states do not repeat: the same action, and nearby features."""
    if not (log.next_index == NEXT_UNKNOWN).any():
        return np.zeros(len(log), int)
    centres = features[log.sample_rows(int(np.clip(len(log) // ROWS_PER_GROUP, 1, MOST_GROUPS)))]
    lengths = np.square(centres).sum(1) / 2
    nearest = [(features[rows] @ centres.T - lengths).argmax(1) for rows in blocks(len(log), len(centres))]
    return np.concatenate(nearest) + MOST_GROUPS * (log.actions if log.is_discrete else 0)


def return_bounds(backups: Backups, rewards: Array, gamma: float, horizon: int | None) -> tuple[float, float]:
    """The lowest and highest return that any chain of the logged rewards could give."""
    goes_on = backups.discount > 0

    def lowest(signed: Array) -> float:
        step, end = signed.min(initial=math.inf, where=goes_on), signed.min(initial=math.inf, where=~goes_on)
        if step == math.inf:
            return float(end)
        if horizon is not None:
            before_last = step * discounted_steps(gamma, horizon - 1)
            return float(min(end, before_last + gamma ** (horizon - 1) * min(step, end)))
        return float(min(end, step / (1 - gamma) if gamma < 1 else -math.inf if step < 0 else math.inf))

    return lowest(rewards), -lowest(-rewards)


def discounted_steps(gamma: float, steps: Any) -> Any:
    return steps if gamma == 1 else (1 - gamma**steps) / (1 - gamma)


def worst_step(backups: Backups, is_cost: bool, gamma: float, horizon: int | None) -> tuple[Array, float]:
    """A reward and a discount which, repeated, give a return as bad as any that the rewards allow."""
    if backups.reward.shape[1] > 1:
        raise FdeError("invalid_job", "A vector return has no single worst case. Use behavior instead.")
    rewards = backups.reward[:, 0]
    worst = return_bounds(backups, rewards, gamma, horizon)[is_cost]
    if math.isinf(worst):
        raise FdeError(
            "invalid_job", "With gamma 1 these rewards allow no worst return. Set a horizon, or lower gamma."
        )
    if horizon is None:
        return np.array([worst]), 0.0
    reward = rewards.max() if is_cost else rewards.min()
    repeats = (reward > 0) == is_cost or (backups.discount > 0).all()
    return np.array([reward]), gamma * repeats


def possible_returns(
    last_rewards: Array, rewards: Array, gamma: float, span: tuple[float, float], most: int
) -> tuple[Array, bool]:
    """The returns within `span` that these rewards can add up to, shortest episodes first.

    Gives at most `most`, and whether those are all.
    """
    unit = RESOLUTION * (span[1] - span[0])
    found: dict[int, float] = {}
    frontier = last_rewards
    while len(frontier):
        if len(frontier) * max(len(rewards), 1) > 64 * most:
            return np.append(list(found.values()), frontier)[:most], False
        fresh = []
        for value in frontier[(frontier >= span[0]) & (frontier <= span[1])].tolist():
            if (key := round(value / unit)) not in found:
                if len(found) == most:
                    return np.array(list(found.values())), False
                found[key] = value
                fresh.append(value)
        frontier = np.add.outer(gamma * np.array(fresh), rewards).ravel()
    return np.array(list(found.values())), bool(found)


def few_returns(backups: Backups, settings: JobSettings) -> Array:
    """Every return that the rewards can add up to, if those are few, as with survival. Else none."""
    rewards, goes_on = backups.reward[:, 0], backups.discount > 0
    span = return_bounds(backups, rewards, settings.gamma, settings.horizon)
    if backups.reward.shape[1] > 1 or not 0 < span[1] - span[0] < math.inf:
        return np.empty(0)
    last = np.unique(rewards if settings.horizon else rewards[~goes_on])
    margin = 1e-9 * (span[1] - span[0])
    returns, are_all = possible_returns(
        last, np.unique(rewards[goes_on]), settings.gamma, (span[0] - margin, span[1] + margin), FEW_RETURNS
    )
    return np.sort(returns) if are_all and len(returns) > 1 else np.empty(0)


def split_rows(rows: int, parts: int, seed: int) -> list[Array]:
    """Disjoint random parts of the log, one for each iteration."""
    return np.array_split(np.random.default_rng(seed).permutation(rows), parts)
