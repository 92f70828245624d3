"""Transitions as tensors, with what the policy does at every observation."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fde.arrays import Array
from fde.backup import split_rows
from fde.fitting import Task
from fde.neural.actions import Choices
from fde.neural.coverage import Coverage
from fde.neural.training import Trainer

RUN_LENGTH = 32
TRACE_DECAY = 0.9
LEAST_RATIO, LARGEST_RATIO = 0.05, 10


@dataclass
class Runs:
    """Stretches of RUN_LENGTH consecutive rows, laid end to end."""

    rows: Tensor
    states: Tensor
    taken: Tensor
    following: Tensor
    next_states: Tensor
    discount: Tensor
    steps_left: Tensor | None
    goes_on: Tensor
    """Whether the next row is in the same run, and within the horizon."""
    trace: Tensor
    """How much the next row counts as what the policy would have met, from 0 to 1."""


class Rows:
    """Row i starts from observation i. Further observations are only ever next states."""

    taken: Tensor
    following: Tensor
    discount: Tensor
    leads_nowhere: Tensor
    weight: Tensor
    trace: Tensor
    ratio: Tensor
    may_follow: Tensor

    def __init__(
        self, task: Task, trainer: Trainer, coverage: Coverage, states: Tensor, wanted: Array
    ) -> None:
        self.task, self.trainer, self.coverage = task, trainer, coverage
        self.states, self.wanted, self.actions = states, wanted, coverage.actions
        self.habits = coverage.habits(states)
        self.is_known = torch.ones(len(states), dtype=torch.bool, device=trainer.device)
        self.horizon, self.splits = task.settings.horizon, int(task.settings.split)

    def __len__(self) -> int:
        return len(self.taken)

    @property
    def width(self) -> int:
        return with_clock(self.states[:1], None, self.horizon).shape[1]

    def tensor(self, values: Array) -> Tensor:
        return self.coverage.tensor(values)

    def choices(
        self, observations: Tensor, rng: np.random.Generator, falls_back: bool, draws: int = 2
    ) -> Choices:
        if self.task.log.is_discrete:
            every = self._discrete_choices[falls_back]
            return Choices(None, every.probabilities[observations], every.leak[observations])
        policy, count = self.task.policy, len(observations)
        draws = draws if np.any(policy.spec.noise_std) or self.wanted.shape[1] > 1 else 1
        picked = rng.integers(self.wanted.shape[1], size=(count, draws))
        # Opposite draws cancel most of each other's noise.
        normal = rng.standard_normal((count, (draws + 1) // 2, self.wanted.shape[2]))
        drawn = policy.draw(
            self.wanted[observations.cpu().numpy()[:, None], picked], np.hstack([normal, -normal])[:, :draws]
        )
        wanted = self.coverage.encode_actions(drawn)
        return self.actions.choose(self.habits[observations], wanted, self.is_known[observations], falls_back)

    @cached_property
    def _discrete_choices(self) -> list[Choices]:
        wanted = self.tensor(self.wanted)
        return [
            self.actions.choose(self.habits, wanted, self.is_known, falls_back)
            for falls_back in (False, True)
        ]

    def runs(self, stage: str, iteration: int, size: int) -> Runs:
        """About `size` rows. Successive iterations go through the whole log before any row returns."""
        total = -(-len(self) // RUN_LENGTH)
        per_epoch = max(1, round(total * RUN_LENGTH / size))
        epoch, part = divmod(iteration, per_epoch)
        rng = self.trainer.rng(f"{stage} order", epoch)
        starts = (rng.integers(len(self)) + RUN_LENGTH * rng.permutation(total))[part::per_epoch]
        rows = (starts[:, None] + np.arange(RUN_LENGTH)).ravel() % len(self)
        if self.splits:
            parts = split_rows(len(self), self.splits, self.task.settings.seed)
            rows = np.resize(parts[min(iteration, self.splits - 1)], -(-size // RUN_LENGTH) * RUN_LENGTH)
        if self.horizon is None:
            return self.stretch(self.tensor(rows), None)
        first = self.trainer.rng(f"{stage} horizon", iteration).integers(
            self.horizon, size=len(rows) // RUN_LENGTH
        )
        steps_left = (first[:, None] - np.arange(RUN_LENGTH)) % self.horizon + 1.0
        return self.stretch(self.tensor(rows), self.tensor(steps_left.ravel()))

    def relevance(self, runs: Runs) -> Tensor:
        """Weights under which the logged actions stand for the policy's, roughly."""
        return (self.ratio[runs.rows].clamp(max=LARGEST_RATIO) + LEAST_RATIO) * self.weight[runs.rows]

    def at_full_horizon(self, rows: Tensor) -> Runs:
        """Each row as the first of its return, so that under a horizon none follows from another."""
        if self.horizon is None:
            return self.stretch(rows, None)
        runs = self.stretch(rows, torch.full_like(self.discount[rows], self.horizon))
        return replace(runs, goes_on=torch.zeros_like(runs.goes_on), trace=torch.zeros_like(runs.trace))

    def stretch(self, rows: Tensor, steps_left: Tensor | None) -> Runs:
        following, discount = self.following[rows], self.discount[rows]
        goes_on = torch.arange(1, len(rows) + 1, device=rows.device) % RUN_LENGTH > 0
        if steps_left is not None:
            discount, goes_on = discount * (steps_left > 1), goes_on & (steps_left > 1)
        states = with_clock(self.states[rows], steps_left, self.horizon)
        next_states = with_clock(
            self.states[following], None if steps_left is None else steps_left - 1, self.horizon
        )
        return Runs(
            rows,
            states,
            self.taken[rows],
            following,
            next_states,
            discount,
            steps_left,
            goes_on,
            self.trace[rows] * goes_on,
        )


def with_clock(states: Tensor, steps_left: Tensor | None, horizon: int | None) -> Tensor:
    """A finite horizon makes the steps left a part of the state. None stands for all of them."""
    if horizon is None:
        return states
    left = torch.full_like(states[:, 0], horizon) if steps_left is None else steps_left.clamp(min=1)
    return torch.column_stack([states, 3 * left / horizon - 1.5, 2 / left - 1, (left / horizon).log() + 1])


def sum_along_runs(terms: Tensor, carry: Tensor) -> Tensor:
    """x[t] = terms[t] + carry[t] · x[t + 1] within each run, in log₂ of its length passes."""
    sums, carry, reach = (
        terms.reshape(-1, RUN_LENGTH, terms.shape[1]).clone(),
        carry.reshape(-1, RUN_LENGTH, 1).clone(),
        1,
    )
    while reach < RUN_LENGTH:
        sums[:, :-reach] += carry[:, :-reach] * sums[:, reach:]
        carry[:, :-reach] = carry[:, :-reach] * carry[:, reach:]
        reach *= 2
    return sums.flatten(0, 1)
