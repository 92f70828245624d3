"""Estimates by importance sampling, which do not rest on the model, or on Markov states."""

from typing import Literal

import numpy as np

from fde.arrays import Array
from fde.fitting import Evidence, Task
from fde.logs.transitions import TERMINAL
from fde.specs.trust import CrossCheck

# The share of the discount that may be cut off by episodes that stop early.
CUT_OFF = 0.01
LARGEST_LOG_RATIO = 200
# Ratios of true densities average 1. Others, such as those of unclipped actions, would mislead.
DENSITY_TOLERANCE = 0.2


def _within_episodes(terms: Array, first: Array, episode: Array) -> Array:
    running = np.cumsum(terms)
    return running - (running - terms)[first][episode]


def cross_checks(task: Task, evidence: Evidence, points: list[float]) -> list[CrossCheck]:
    """For episodes from their first rows, if the policy has a chance or a density for each action.

    `points` are where the CDF is wanted."""
    log, settings = task.log, task.settings
    if (
        evidence.chance is None
        or evidence.habit is None
        or log.episode is None
        or settings.start != "first"
        or log.weight is not None
        or settings.horizon is not None
    ):
        return []
    rows = len(evidence.surprise)
    if rows < len(log):
        rows = int(np.flatnonzero(log.step[: rows + 1] == 0)[-1])
    step, episode = log.step[:rows], log.episode[:rows]
    first = np.flatnonzero(step == 0)
    if len(first) < 2:
        return []
    last = np.append(first[1:], rows) - 1
    source: Literal["logged", "estimated"] = "estimated" if log.propensity is None else "logged"
    chance, habit = (
        evidence.chance[:rows],
        (evidence.habit if log.propensity is None else log.propensity)[:rows],
    )
    if not log.is_discrete and abs(np.mean(chance / habit.clip(1e-12)) - 1) > DENSITY_TOLERANCE:
        return []
    is_ruled_out = _within_episodes(chance == 0, first, episode) > 0
    log_ratio = _within_episodes(np.log(np.where(chance > 0, chance, 1) / habit.clip(1e-12)), first, episode)
    ratio, discount = (
        np.exp(log_ratio.clip(max=LARGEST_LOG_RATIO)) * ~is_ruled_out,
        settings.gamma ** step.astype(float),
    )

    # Jiang and Li (2016): the model's value, plus its importance-weighted errors.
    robust = evidence.state_value[first] + np.add.reduceat(ratio * discount * evidence.surprise[:rows], first)
    reach = np.add.reduceat(ratio * discount, first)
    checks = [
        CrossCheck(
            estimator="doubly_robust",
            propensities=source,
            mean=robust.mean(),
            standard_error=robust.std(ddof=1) / np.sqrt(len(first)),
            effective_sample_size=_effective_size(reach),
        )
    ]
    weights, returns = ratio[last], np.add.reduceat(discount * log.rewards[:rows, 0], first)
    is_cut = log.next_index[last] != TERMINAL
    # A Gaussian's guess at the logged policy is too rough to stand without the model beside it.
    is_dependable = log.is_discrete or source == "logged"
    if (
        is_dependable
        and weights.any()
        and np.average(is_cut * discount[last] * settings.gamma, weights=weights) < CUT_OFF
    ):
        weights = weights / weights.sum()
        mean = weights @ returns
        checks.append(
            CrossCheck(
                estimator="importance_sampling",
                propensities=source,
                mean=mean,
                standard_error=np.linalg.norm(weights * (returns - mean)),
                effective_sample_size=_effective_size(weights),
                cdf=[(point, min(weights @ (returns <= point), 1)) for point in dict.fromkeys(points)],
            )
        )
    return checks


def _effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / np.square(weights).sum()) if weights.any() else 0
