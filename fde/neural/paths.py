"""Backups of the return less its mean, which follow the log for several steps."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fde.neural.actions import draw_places
from fde.neural.means import MeanFit, Step
from fde.neural.rows import TRACE_DECAY, Runs, sum_along_runs

SPREAD_ROWS = 16_384


@dataclass
class Paths:
    """For each row, Z - mean = total + discount · (Z - mean) at the end of its path."""

    total: Tensor
    discount: Tensor
    end: Tensor
    """The place of that end among the states and actions below."""
    end_states: Tensor
    end_actions: Tensor


def follow(mean: MeanFit, runs: Runs, rng: np.random.Generator) -> Paths:
    """Follows the log for as long as it agrees with the policy, by a maximal coupling.

    Along a path the mean's errors cancel but for its two ends, so they leave little false spread.
    """
    rows, step = mean.rows, mean.step(runs, rng)
    draws = rows.tensor(rng.random((2, len(runs.rows))))
    may_follow = rows.may_follow[runs.rows] & runs.goes_on & mean.is_separate
    follows = may_follow & (draws[0] < runs.trace)
    ends = (~follows).nonzero()[:, 0]
    action, value, has_leaked = _last_choice(mean, runs, step, ends, may_follow[ends], draws[1, ends])
    next_value = step.value.roll(-1, 0).index_copy_(0, ends, value)
    gain = step.surprise + runs.discount[:, None] * (next_value - step.next_value)
    last_discount = torch.zeros_like(runs.discount).index_copy_(0, ends, runs.discount[ends] * ~has_leaked)
    sums = sum_along_runs(torch.column_stack([gain, last_discount]), follows * runs.discount)
    return Paths(
        sums[:, :-1],
        sums[:, -1],
        (~follows).cumsum(0) - (~follows).long(),
        runs.next_states[ends],
        action,
    )


def _last_choice(
    mean: MeanFit, runs: Runs, step: Step, ends: Tensor, declined: Tensor, draws: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    rows, payoff = mean.rows, mean.payoff
    chances, values = step.choices.probabilities[ends], step.next_values[ends]
    if declined.any():
        # The log's own action was on offer, so what remains of the policy is (π - b)₊.
        offered = TRACE_DECAY * torch.minimum(chances, rows.habits[runs.following[ends]].softmax(1))
        chances = chances - declined[:, None] * offered
    count = chances.shape[1]
    if not payoff.falls_back:
        chances = torch.column_stack([chances, step.choices.leak[ends]])
        values = torch.cat([values, payoff.after_leak(runs).expand_as(step.value)[ends, None]], 1)
    picked, each = draw_places(chances, draws), torch.arange(len(ends), device=ends.device)
    return (
        rows.actions.listed(step.choices)[ends, picked.clamp(max=count - 1)],
        values[each, picked],
        picked == count,
    )


@dataclass
class Spread:
    """The typical spread of the return around a fitted mean."""

    size: Tensor
    """For each reward column."""
    memory: float
    """How many backups a spread takes to fade."""
    widest: float
    """No return can spread further than if every step were as surprising as the most surprising one."""

    @classmethod
    def around(cls, mean: MeanFit) -> Self:
        paths = follow(mean, mean.rows.runs("spread", 0, SPREAD_ROWS), mean.rows.trainer.rng("spread"))
        memory = 1 / max(1 - paths.discount.square().mean().item(), 1e-6)
        size = (paths.total.square().mean(0) * memory).sqrt().clamp(min=1e-7)
        return cls(size, memory, max(1, (paths.total / size).norm(dim=1).max().item() * math.sqrt(memory)))
