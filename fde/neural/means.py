"""Fits the mean of the return by least squares on Retrace targets (Munos et al., 2016).

An error in the mean is carried into the next backup as spread, and piles up over the horizon. So the
mean is fitted first, by itself, and the shape only around it.
"""

import copy
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fde.neural.actions import Choices
from fde.neural.payoff import Payoff
from fde.neural.rows import RUN_LENGTH, Runs, sum_along_runs
from fde.neural.training import Lesson, Prior, Schedule
from fde.trust.influence import Influence

INPUT_PRECISION, HIDDEN_PRECISION = 2.0, 10.0
# On fewer rows than this, a bend that fits one row can feed on its own backups, so bends cost more.
THIN_LOG = 10_000
MOST_STEPS_PER_ITERATION = 16
NOISE_BRAKE, SLOWEST_PACE = 6, 0.4
# Backups must reach this many horizons ahead, and each takes a few steps to learn.
HORIZONS, STEPS_PER_BACKUP = 8, 3
SETTLING_ROWS, SETTLING_PARTS, SETTLING_RIDGE = 8_192, 128, 10.0


@dataclass
class Step:
    """One step of the mean's Bellman equation, for each row of some runs."""

    value: Tensor
    choices: Choices
    next_values: Tensor
    """(n, k, d), for each of the choices."""
    next_value: Tensor
    surprise: Tensor


class MeanFit:
    def __init__(self, stage: str, payoff: Payoff, hidden: list[int] | None, tightness: int = 1) -> None:
        """Without hidden layers the mean stays zero, and the shape network has to find it.

        `tightness` is a factor on the prior that drops columns.
        """
        self.stage, self.payoff, self.rows = stage, payoff, payoff.rows
        rows = payoff.rows
        inputs, outputs = rows.actions.widths(rows.width, len(payoff.scale))
        self.network = rows.trainer.network(stage, [inputs, *(hidden or []), outputs])
        self.is_separate = hidden is not None
        self.network.layers[-1].zero_()
        self._prior = Prior.around(
            self.network, tightness * INPUT_PRECISION, HIDDEN_PRECISION * max(1, THIN_LOG / len(rows))
        )
        lookahead = min(1 / (1 - (rows.trace * rows.discount).mean().clamp(max=0.99).item()), RUN_LENGTH / 2)
        self.iterations_needed = math.ceil(HORIZONS * payoff.steps / (lookahead if self.is_separate else 1))
        self.steps_needed = STEPS_PER_BACKUP * self.iterations_needed

    def copy(self, name: str) -> Self:
        twin = copy.copy(self)
        twin.stage, twin.network = f"{self.stage} {name}", self.network.copy()
        return twin

    def on(self, payoff: Payoff) -> Self:
        """The same network, on other rows in the same units."""
        twin = copy.copy(self)
        twin.payoff, twin.rows = payoff, payoff.rows
        return twin

    def step(self, runs: Runs, rng: np.random.Generator, draws: int = 2) -> Step:
        rows, payoff = self.rows, self.payoff
        choices = rows.choices(runs.following, rng, payoff.falls_back, draws)
        next_values = rows.actions.over(self.network, runs.next_states, choices)
        next_value = (choices.probabilities[..., None] * next_values).sum(1)
        if not payoff.falls_back:
            leak = payoff.after_leak(runs)
            next_value = torch.where(
                rows.leads_nowhere[runs.rows, None], leak, next_value + choices.leak[:, None] * leak
            )
        value = rows.actions.at(self.network, runs.states, runs.taken)
        return Step(
            value,
            choices,
            next_values,
            next_value,
            payoff.reward(runs) + runs.discount[:, None] * next_value - value,
        )

    def train(self, round_name: str, schedule: Schedule) -> None:
        rows, stage = self.rows, f"{self.stage} {round_name}"
        size = schedule.batch * int(
            np.clip(schedule.steps // self.iterations_needed, 1, MOST_STEPS_PER_ITERATION)
        )

        def lesson(iteration: int) -> Lesson:
            rng, runs = rows.trainer.rng(stage, iteration), rows.runs(stage, iteration, size)
            step = self.step(runs, rng)
            errors = sum_along_runs(step.surprise, runs.trace * runs.discount)
            order = rows.tensor(rng.permutation(len(errors)))
            taken, errors = runs.taken[order], errors[order]
            weights = rows.weight[runs.rows[order], None].expand_as(errors)
            targets, masks = (
                rows.actions.unpick(part, taken) for part in (step.value[order] + errors, weights)
            )
            # Where the rewards are mostly noise, long steps only shake weak effects out of the fit.
            noise_share = step.surprise.square().mean().item() * self.payoff.steps
            return Lesson(
                rows.actions.inputs(runs.states[order], taken),
                lambda outputs, part: outputs.sub_(targets[part]).mul_(masks[part]),
                caution=(weights * errors.square()).mean().item() / len(rows),
                pace=max(SLOWEST_PACE, 1 / (1 + NOISE_BRAKE * noise_share)),
            )

        rows.trainer.train(stage, self.network, lesson, schedule, self._prior)

    def settle(self) -> float:
        """Solves for what further iterations would still change, within the last layer's features.

        Errors that are alike over many steps fade only by γ an iteration, and LSTD removes them at
        once. Returns the typical size of the change.
        """
        rows, stage = self.rows, f"{self.stage} settling"
        parts = min(max(1, round(len(rows) / SETTLING_ROWS)), SETTLING_PARTS)
        totals: list[list[Tensor]] = []
        for part in range(parts):
            runs = rows.runs(stage, part, SETTLING_ROWS)
            step = self.step(runs, rows.trainer.rng(stage, part))
            here = self.features(runs)
            ahead = self._next_features(runs, step.choices)
            weighted = here * rows.weight[runs.rows, None]
            terms = torch.cat([here - runs.discount[:, None] * ahead, step.surprise], 1)
            summed = sum_along_runs(terms, runs.trace * runs.discount)
            squares = summed[:, here.shape[1] :].square().mean()
            totals.append(
                [weighted.double().T @ summed.double(), (here.T @ here / len(here)).double(), squares]
            )
        system, covariance, squares = (torch.stack(parts_of).sum(0) for parts_of in zip(*totals, strict=True))
        width = len(system)
        ridge = torch.eye(width).to(system) * (SETTLING_RIDGE * squares / parts + 1e-6 * len(rows))
        ridge[-1, -1] = 1e-9
        change = torch.linalg.solve(system[:, :width] + ridge, system[:, width:])
        self.move(change.float())
        return (change * (covariance / parts @ change)).sum(0).max().sqrt().item()

    def move(self, slopes: Tensor) -> None:
        """Adds a linear function of the features to the mean, for every action alike."""
        last = self.network.layers[-1]
        last += slopes.repeat(1, last.shape[1] // slopes.shape[1])

    def features(self, runs: Runs) -> Tensor:
        return _with_ones(self.network.features(self.rows.actions.inputs(runs.states, runs.taken)))

    def influence(self, runs: Runs, choices: Choices, errors: Tensor, places: Tensor) -> Influence:
        """Of one-step errors in these runs, on the means of the pairs whose features are `places`."""
        ahead = runs.discount[:, None] * self._next_features(runs, choices)
        parts = self.features(runs), ahead, self.rows.relevance(runs), errors, places
        return Influence.of(*(part.cpu().double().numpy() for part in parts))

    def _next_features(self, runs: Runs, choices: Choices) -> Tensor:
        if choices.actions is None:
            return _with_ones(self.network.features(runs.next_states)) * choices.probabilities.sum(
                1, keepdim=True
            )
        inputs = (self.rows.actions.inputs(runs.next_states, action) for action in choices.actions.unbind(1))
        features = torch.stack([_with_ones(self.network.features(part)) for part in inputs], 1)
        return (choices.probabilities[..., None] * features).sum(1)


def _with_ones(features: Tensor) -> Tensor:
    return torch.nn.functional.pad(features, (0, 1), value=1.0)
