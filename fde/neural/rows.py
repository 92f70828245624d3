"""The log as tensors, with what the policy does at every observation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fde.arrays import Array, blocks
from fde.backup import Backups, similar_rows, split_rows
from fde.fitting import Task
from fde.logs.transitions import NEXT_UNKNOWN
from fde.neural.actions import Choices, ContinuousActions
from fde.neural.coverage import Coverage
from fde.neural.training import Trainer
from fde.policies.binding import refuse

RUN_LENGTH = 32
TRACE_DECAY = 0.9
# A policy without noise would never agree with a continuous log, so nearness counts.
NEARNESS = 0.3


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
    def __init__(self, task: Task, trainer: Trainer) -> None:
        log, self.task, self.trainer, self.horizon = task.log, task, trainer, task.settings.horizon
        self.coverage, self.states, self.taken = Coverage.fit(task, trainer)
        self.actions, self.habits = self.coverage.actions, self.coverage.habits(self.states)
        self.is_known = torch.ones(len(self.states), dtype=torch.bool, device=trainer.device)
        self.is_known[len(log) :] = self.coverage.territory.holds(self.states[len(log) :])
        self.wanted = self._policy_everywhere()

        pairs = self.actions.inputs(self.states[: len(log)], self.taken).cpu().numpy()
        self.backups = backups = Backups.from_log(log, task.settings.gamma, similar_rows(log, pairs))
        own = np.arange(len(log))
        self.discount = self.tensor(backups.discount)
        self.following = self.tensor(np.where(backups.next_index >= 0, backups.next_index, own))
        self.leads_nowhere = self.tensor(backups.next_index == NEXT_UNKNOWN)
        self.weight = self.tensor(backups.weight / backups.weight.mean())

        is_linked = (backups.next_index == own + 1) & (own + 1 < len(log)) & (log.weight is None)
        carried = self.tensor(np.roll(backups.weight, -1) * is_linked)
        self.ratio = self._ratios()
        self.trace = TRACE_DECAY * self.ratio.roll(-1).clamp(max=1) * carried
        # Drawing the next step by chance cannot give a row more than its own weight.
        is_even = (backups.weight == 0).mean() < 0.02 or (backups.discount > 0).all()
        self.may_follow = (carried > 0) & bool(log.is_discrete and is_even)
        self.splits = int(task.settings.split)

    def __len__(self) -> int:
        return len(self.taken)

    @property
    def width(self) -> int:
        return with_clock(self.states[:1], None, self.horizon).shape[1]

    def tensor(self, values: Array) -> Tensor:
        return self.coverage.tensor(values)

    def _policy_everywhere(self) -> Array:
        log, policy = self.task.log, self.task.policy
        parts = (
            [slice(None)]
            if policy.stands_in_log
            else blocks(len(self.states), self.actions.habit_width + 16 + log.observations.shape[1])
        )
        kind = np.float32 if log.is_discrete else float
        chosen = [policy.at_observations(log, part).astype(kind, copy=False) for part in parts]
        fewest = min(part.shape[1] for part in chosen)
        wanted = chosen[0] if len(chosen) == 1 else np.concatenate([part[:, :fewest] for part in chosen])
        if np.isnan(wanted.max()):
            raise refuse("The policy has no row for some of the log's states. A network needs them all.")
        return wanted

    def _ratios(self) -> Tensor:
        """Roughly π / b. It only says how far to follow the log, so its errors do not bias the mean."""
        log, taken, habits = self.task.log, self.taken, self.habits[: len(self)]
        if self.task.policy.spec.kind == "behavior":
            return torch.ones_like(self.weight)
        if not isinstance(self.actions, ContinuousActions):
            chance = self.tensor(self.wanted[np.arange(len(log)), log.actions])
            return chance / habits.softmax(1).gather(1, taken[:, None])[:, 0].clamp(min=1e-4)
        centre, spread = self.actions.gaussian(habits)
        wanted, scaler = self.wanted[: len(log)], self.coverage.action_scaler
        aim = self.coverage.encode_actions(self.task.policy.draw(wanted.mean(1), np.zeros(1)))
        noise = self.tensor((wanted.var(1) + np.square(self.task.policy.spec.noise_std)) / scaler.spread**2)
        width = (noise + (NEARNESS * spread).square()).sqrt()
        gain = ((taken - centre) / spread).square() - ((taken - aim) / width).square()
        return (gain / 2 + (spread / width).log()).sum(1).clamp(max=10).exp()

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
