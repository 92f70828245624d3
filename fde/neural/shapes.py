"""Fits the distribution of the return around its mean, with the job's divergence."""

import copy
import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fde.divergences import Divergence
from fde.neural.heads import Head
from fde.neural.means import MeanFit, Step
from fde.neural.network import Network
from fde.neural.rows import TRACE_DECAY, Runs, sum_along_runs
from fde.neural.training import Lesson, Prior, Schedule

INPUT_PRECISION, HIDDEN_PRECISION = 0.03, 1.0
MOST_STEPS_PER_ITERATION, HORIZONS = 16, 4
VARIANCE_WEIGHT, VARIANCE_FLOOR = 0.1, 0.1
OVERFLOW = 1.5
SPREAD_ROWS = 16_384
# One far-out row must not swamp the optimiser's memory of ordinary gradients.
STEEPEST_SLOPE = 30


def lifted(mean: Network, inputs: Tensor) -> Tensor:
    """The shape network's inputs. The mean's features already follow the problem's ridges."""
    return torch.cat([inputs, mean.features(inputs)], 1) if len(mean.layers) > 1 else inputs


def _variance_loss(variance: Tensor, squares: Tensor) -> Tensor:
    """A Bregman divergence on the second moment alone.

    With its mean held at zero, a mixture could follow the mean network's errors by balancing on a
    false, far tail whose weight is too small for any other loss to notice.
    """
    return (variance + VARIANCE_FLOOR).log() + (squares + VARIANCE_FLOOR) / (variance + VARIANCE_FLOOR)


@dataclass
class Paths:
    """For each row, Z - mean = total + discount · (Z - mean) at the end of its path."""

    total: Tensor
    discount: Tensor
    end: Tensor
    """The place of that end among the states and actions below."""
    end_states: Tensor
    end_actions: Tensor


class ShapeFit:
    def __init__(self, mean: MeanFit, head: Head, hidden: list[int]) -> None:
        self.mean, self.head, self.rows = mean, head, mean.rows
        self._stage, self._trunk = "shape", mean.network
        rows = mean.rows
        inputs, outputs = rows.actions.widths(rows.width, head.width)
        inputs = lifted(mean.network, rows.states.new_zeros(1, inputs)).shape[1]
        self.network = rows.trainer.network("shape", [inputs, *hidden, outputs])
        self.network.layers[-1][-1] = head.start().repeat(outputs // head.width)
        self._prior = Prior.around(self.network, INPUT_PRECISION, HIDDEN_PRECISION)
        paths = self.paths(rows.runs("spread", 0, SPREAD_ROWS), rows.trainer.rng("spread"))
        self.memory = 1 / max(1 - paths.discount.square().mean().item(), 1e-6)
        """How many backups a spread takes to fade."""
        self.spread = (paths.total.square().mean(0) * self.memory).sqrt().clamp(min=1e-7)
        self.widest = max(1, (paths.total / self.spread).norm(dim=1).max().item() * math.sqrt(self.memory))
        """No return can spread further than if every step were as surprising as the most surprising one."""

    def overflow(self) -> float:
        """The share of the policy's next pairs whose spread is wider than the log allows."""
        rows, rng = self.rows, self.rows.trainer.rng("overflow")
        paths = self.paths(rows.runs("spread", 0, SPREAD_ROWS // 4), rng)
        outputs = self._at_ends(paths)
        law = self.head(outputs, torch.ones_like(self.spread) / len(self.spread) ** 0.5)
        return 1 - (law.variance() <= (OVERFLOW * self.widest) ** 2).float().mean().item()

    def _at_ends(self, paths: Paths) -> Tensor:
        return self.rows.actions.at(
            lambda x: self.network(lifted(self._trunk, x)), paths.end_states, paths.end_actions
        )

    def copy(self, name: str) -> Self:
        """To be trained further, with its mean, but on the features that it already has."""
        twin = copy.copy(self)
        twin._stage, twin.network, twin.mean = (
            f"shape {name}",
            self.network.copy(),
            self.mean.copy(f"mean {name}"),
        )
        return twin

    def paths(self, runs: Runs, rng: np.random.Generator) -> Paths:
        """Follows the log for as long as it agrees with the policy, by a maximal coupling.

        Along a path the mean's errors cancel but for its two ends, so they leave little false spread.
        """
        rows, step = self.rows, self.mean.step(runs, rng)
        draws = rows.tensor(rng.random((2, len(runs.rows))))
        may_follow = rows.may_follow[runs.rows] & runs.goes_on & self.mean.is_separate
        follows = may_follow & (draws[0] < runs.trace)
        ends = (~follows).nonzero()[:, 0]
        action, value, has_leaked = self._last_choice(runs, step, ends, may_follow[ends], draws[1, ends])
        next_value = step.value.roll(-1, 0).index_copy_(0, ends, value)
        gain = step.surprise + runs.discount[:, None] * (next_value - step.next_value)
        last_discount = torch.zeros_like(runs.discount).index_copy_(
            0, ends, runs.discount[ends] * ~has_leaked
        )
        sums = sum_along_runs(torch.column_stack([gain, last_discount]), follows * runs.discount)
        return Paths(
            sums[:, :-1],
            sums[:, -1],
            (~follows).cumsum(0) - (~follows).long(),
            runs.next_states[ends],
            action,
        )

    def _last_choice(
        self, runs: Runs, step: Step, ends: Tensor, declined: Tensor, draws: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        rows, payoff = self.rows, self.mean.payoff
        chances, values = step.choices.probabilities[ends], step.next_values[ends]
        if declined.any():
            # The log's own action was on offer, so what remains of the policy is (π - b)₊.
            offered = TRACE_DECAY * torch.minimum(chances, rows.habits[runs.following[ends]].softmax(1))
            chances = chances - declined[:, None] * offered
        count = chances.shape[1]
        if not payoff.falls_back:
            chances = torch.column_stack([chances, step.choices.leak[ends]])
            values = torch.cat([values, payoff.after_leak(runs).expand_as(step.value)[ends, None]], 1)
        running = chances.cumsum(1)
        picked, each = (
            (running[:, :-1] <= draws[:, None] * running[:, -1:]).sum(1),
            torch.arange(len(ends), device=ends.device),
        )
        return (
            rows.actions.listed(step.choices)[ends, picked.clamp(max=count - 1)],
            values[each, picked],
            picked == count,
        )

    def train(self, divergence: Divergence, schedule: Schedule) -> None:
        rows, head, actions = self.rows, self.head, self.rows.actions
        iterations = (
            math.ceil(HORIZONS * self.memory) if self.mean.is_separate else self.mean.iterations_needed
        )
        size = schedule.batch * int(np.clip(schedule.steps // iterations, 1, MOST_STEPS_PER_ITERATION))
        if rows.splits:
            size = schedule.batch * math.ceil(schedule.steps / rows.splits)

        def lesson(iteration: int) -> Lesson:
            rng, runs = rows.trainer.rng(self._stage, iteration), rows.runs(self._stage, iteration, size)
            paths, order = self.paths(runs, rng), rows.tensor(rng.permutation(len(runs.rows)))
            # A vector return is fitted through its projections, which determine it (Cramér and Wold).
            direction = torch.ones_like(paths.total)
            if direction.shape[1] > 1:
                direction = torch.nn.functional.normalize(rows.tensor(rng.standard_normal(direction.shape)))
            shift = (paths.total[order] / self.spread * direction).sum(1, keepdim=True)
            later = head(self._at_ends(paths)[paths.end[order]], direction, rng)
            # Where the log is thin, a spread that is merely extrapolated would grow with every backup.
            shrink = (self.widest / later.variance().sqrt()).clamp(max=1)
            backups = later.push_forward(shift, (paths.discount[order] * shrink)[:, None])
            squares = backups.variance() + backups.mean().square()
            taken, weights = runs.taken[order], rows.weight[runs.rows[order]]

            def slope(outputs: Tensor, part: slice) -> Tensor:
                picked = actions.pick(outputs, taken[part]).requires_grad_()
                model = head(picked, direction[part], rng)
                losses = divergence(model, backups[part], rng)
                if self.mean.is_separate:
                    losses = losses + VARIANCE_WEIGHT * _variance_loss(model.variance(), squares[part])
                (slopes,) = torch.autograd.grad(losses @ weights[part], picked)
                return actions.unpick(slopes.clamp_(-STEEPEST_SLOPE, STEEPEST_SLOPE), taken[part])

            return Lesson(
                lifted(self._trunk, actions.inputs(runs.states[order], taken)), slope, 1 / len(rows)
            )

        rows.trainer.train(self._stage, self.network, lesson, schedule, self._prior)
