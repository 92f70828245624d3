"""Fits the distribution of the return around its mean, with the job's divergence."""

import copy
import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fde.divergences import Divergence
from fde.neural.heads import Head
from fde.neural.means import MeanFit
from fde.neural.network import Network
from fde.neural.paths import SPREAD_ROWS, Paths, Spread, follow
from fde.neural.rows import RUN_LENGTH, Runs
from fde.neural.training import Lesson, Prior, Schedule

INPUT_PRECISION, HIDDEN_PRECISION = 0.03, 1.0
# With many columns to a row, some would seem to move the shape by chance.
CROWDING = 100
MOST_STEPS_PER_ITERATION, HORIZONS = 16, 4
VARIANCE_WEIGHT, VARIANCE_FLOOR = 0.1, 0.1
OVERFLOW = 1.5
SETTLING_PASSES, SETTLING_ROWS, SETTLING_RANGE = 4, (2**16, 2**20), (0.7, 1.4)
# One far-out row must not swamp the optimiser's memory of ordinary gradients.
STEEPEST_SLOPE = 30
# In units of the spread. Without it, half of an atom would fall outside a quantile that sits on it.
MARGIN = 0.05


def lifted(mean: Network, inputs: Tensor) -> Tensor:
    """The shape network's inputs. The mean's features already follow the problem's ridges."""
    return torch.cat([inputs, mean.features(inputs)], 1) if len(mean.layers) > 1 else inputs


def _variance_loss(variance: Tensor, squares: Tensor) -> Tensor:
    """A Bregman divergence on the second moment alone.

    With its mean held at zero, a mixture could follow the mean network's errors by balancing on a
    false, far tail whose weight is too small for any other loss to notice.
    """
    return (variance + VARIANCE_FLOOR).log() + (squares + VARIANCE_FLOOR) / (variance + VARIANCE_FLOOR)


class ShapeFit:
    def __init__(self, mean: MeanFit, head: Head, hidden: list[int]) -> None:
        self.mean, self.head, self.rows = mean, head, mean.rows
        self._stage, self._trunk = "shape", mean.network
        rows = mean.rows
        inputs, outputs = rows.actions.widths(rows.width, head.width)
        inputs = lifted(mean.network, rows.states.new_zeros(1, inputs)).shape[1]
        self.network = rows.trainer.network("shape", [inputs, *hidden, outputs])
        self.network.layers[-1][-1] = head.start().repeat(outputs // head.width)
        crowding = CROWDING * rows.width / len(rows) if mean.is_separate else 0
        self._prior = Prior.around(self.network, INPUT_PRECISION + crowding, HIDDEN_PRECISION)
        self.spread = Spread.around(mean)

    def overflow(self) -> float:
        """The share of the policy's next pairs whose spread is wider than the log allows."""
        rows, rng = self.rows, self.rows.trainer.rng("overflow")
        paths = follow(self.mean, rows.runs("spread", 0, SPREAD_ROWS // 4), rng)
        outputs = self._at_ends(paths)
        law = self.head(outputs, torch.ones_like(self.spread.size) / len(self.spread.size) ** 0.5)
        return 1 - (law.variance() <= (OVERFLOW * self.spread.widest) ** 2).float().mean().item()

    def _at_ends(self, paths: Paths) -> Tensor:
        return self._at(paths.end_states, paths.end_actions)

    def _at(self, states: Tensor, actions: Tensor) -> Tensor:
        return self.rows.actions.at(lambda inputs: self.network(lifted(self._trunk, inputs)), states, actions)

    def copy(self, name: str, mean: MeanFit) -> Self:
        """Around another mean, but on the features that it already has."""
        twin = copy.copy(self)
        twin._stage, twin.network, twin.mean = f"shape {name}", self.network.copy(), mean
        return twin

    def calibration(self, runs: Runs) -> Tensor:
        """For each row and reward column, the chance that its backup is within its pair's 90% range."""
        paths = follow(self.mean, runs, self.rows.trainer.rng("calibration"))
        parts = (
            self._at(runs.states, runs.taken),
            self._at_ends(paths)[paths.end],
            paths.total / self.spread.size,
        )
        here, ends, shifts, discount = (part.cpu().double() for part in (*parts, paths.discount))
        levels, margin = (here.new_tensor(pair) for pair in ([0.05, 0.95], [-MARGIN, MARGIN]))
        chances = []
        for unit, shift in zip(torch.eye(shifts.shape[1]).double(), shifts.T, strict=True):
            backups = self.head(ends, unit).push_forward(shift[:, None], discount[:, None])
            chances.append(backups.cdf(self.head(here, unit).quantile(levels) + margin).diff())
        return torch.cat(chances, 1)

    def settle(self) -> None:
        """Solves the variance's own Bellman equation for one common factor, where the policy acts.

        An error that all pairs share fades slowly, and the logged policy's wider spreads leak into
        those of the pairs beside them.
        """
        rows, stage, sums = self.rows, f"{self._stage} settling", []
        units = torch.eye(len(self.spread.size)).to(self.spread.size)
        # A small log is gone through several times, since the paths are drawn, and a large one once.
        wanted = np.clip(len(rows), min(SETTLING_PASSES * len(rows), SETTLING_ROWS[0]), SETTLING_ROWS[1])
        for part in range(math.ceil(wanted / SPREAD_ROWS)):
            runs = rows.runs(stage, part, SPREAD_ROWS)
            paths = follow(self.mean, runs, rows.trainer.rng(stage, part))
            here, ends = (
                torch.stack([self.head(outputs, unit).variance() for unit in units]).sum(0)
                for outputs in (self._at(runs.states, runs.taken), self._at_ends(paths))
            )
            added = (paths.total / self.spread.size).square().sum(1)
            kept = here - paths.discount.square() * ends[paths.end]
            terms = torch.stack([added, kept]) * rows.relevance(runs) / (here + VARIANCE_FLOOR)
            sums.append(terms.unflatten(1, (-1, RUN_LENGTH)).sum(2))
        added, kept = torch.cat(sums, 1)
        gap, noise = (added - kept).sum(), (added - kept).square().sum()
        if kept.sum() > 0 and gap.square() > noise:
            # Rare disasters make this estimate rough, so it is shrunk by its own noise (James and Stein).
            ratio = 1 + (gap - noise / gap) / kept.sum()
            # A mixture's first output is the logarithm of its size.
            self.network.layers[-1][-1, :: self.head.width] += ratio.clamp(*SETTLING_RANGE).log() / 2

    def train(self, divergence: Divergence, schedule: Schedule) -> None:
        rows, head, actions = self.rows, self.head, self.rows.actions
        iterations = (
            math.ceil(HORIZONS * self.spread.memory) if self.mean.is_separate else self.mean.iterations_needed
        )
        size = schedule.batch * int(np.clip(schedule.steps // iterations, 1, MOST_STEPS_PER_ITERATION))
        if rows.splits:
            size = schedule.batch * math.ceil(schedule.steps / rows.splits)

        def lesson(iteration: int) -> Lesson:
            rng, runs = rows.trainer.rng(self._stage, iteration), rows.runs(self._stage, iteration, size)
            paths, order = follow(self.mean, runs, rng), rows.tensor(rng.permutation(len(runs.rows)))
            # A vector return is fitted through its projections, which determine it (Cramér and Wold).
            direction = torch.ones_like(paths.total)
            if direction.shape[1] > 1:
                direction = torch.nn.functional.normalize(rows.tensor(rng.standard_normal(direction.shape)))
            shift = (paths.total[order] / self.spread.size * direction).sum(1, keepdim=True)
            later = head(self._at_ends(paths)[paths.end[order]], direction, rng)
            # Where the log is thin, a spread that is merely extrapolated would grow with every backup.
            shrink = (self.spread.widest / later.variance().sqrt()).clamp(max=1)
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
