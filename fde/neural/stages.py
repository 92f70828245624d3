"""The course of a neural fit: coverage, then the mean until it settles, then the shape."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fde.errors import FdeError
from fde.methods import divergence, find_method
from fde.neural.heads import Head, make_head
from fde.neural.means import MeanFit
from fde.neural.payoff import Payoff
from fde.neural.rows import Rows
from fde.neural.shapes import ShapeFit
from fde.neural.training import Schedule, diverged
from fde.specs.job import JobSettings

MEAN_HIDDEN, SHAPE_HIDDEN, SHARE_HIDDEN = [48] * 4, [48] * 2, [32] * 3
BATCH, SMALL_BATCH, SMALL_LOG = 512, 256, 10_000
RATE = 0.015
ROWS_PER_STEP, FEWEST_STEPS, MOST_STEPS = 20, 600, 12_000
SHAPE_STEPS_SHARE = 0.4
# A replicate starts from the fit, and so needs fewer and smaller steps.
REPLICATE_STEPS, REPLICATE_RATE = 0.25, 0.5
MOST_ROUNDS, MOST_OVERFLOW = 3, 0.01
# What may still change, as a share of the return's spread, when the mean counts as settled or as usable.
SETTLED, USABLE = 0.25, 1.0


def head_for(settings: JobSettings, dimensions: int) -> Head:
    model = settings.model
    return make_head(
        find_method(settings.method.name).family, model.components or 1, dimensions, model.mean == "separate"
    )


@dataclass
class Stages:
    rows: Rows
    payoff: Payoff

    def __post_init__(self) -> None:
        self.settings = self.rows.task.settings
        self.model = self.settings.model
        self.divergence = divergence(self.settings.method, len(self.payoff.scale))
        self.steps = int(np.clip(len(self.rows) // ROWS_PER_STEP, FEWEST_STEPS, MOST_STEPS))

    def _schedule(self, steps: float, batch: int = BATCH) -> Schedule:
        model = self.model
        # Wider layers need smaller steps.
        rate = RATE * min(1, 64 / max(model.hidden or [64]))
        return Schedule(model.steps or int(steps), model.batch_size or batch, model.learning_rate or rate)

    def _expect(self, steps: int) -> None:
        self.rows.trainer.steps_planned = self.rows.trainer.steps_taken + int(
            steps * (1 + REPLICATE_STEPS * self.settings.replicates)
        )

    def fit_share(self) -> MeanFit:
        share = MeanFit("share", self.payoff.of_leaving(), SHARE_HIDDEN)
        share.train("", Schedule(int(np.clip(share.steps_needed, FEWEST_STEPS, MOST_STEPS)), BATCH, RATE))
        return share

    def fit_return(self) -> tuple[ShapeFit, dict[str, Any]]:
        is_separate, hidden = self.model.mean == "separate", self.model.hidden or MEAN_HIDDEN
        head = head_for(self.settings, len(self.payoff.scale))
        mean = MeanFit("mean", self.payoff, hidden if is_separate else None)
        steps = min(max(self.steps, mean.steps_needed), MOST_STEPS)
        self.placing = self._schedule(steps)
        shape_steps = max(FEWEST_STEPS, SHAPE_STEPS_SHARE * steps) if is_separate else 2 * steps
        self.shaping = self._schedule(
            shape_steps, BATCH if is_separate and len(self.rows) > SMALL_LOG else SMALL_BATCH
        )
        if is_separate:
            shape, diagnostics = self._fit_mean(mean, head)
        else:
            self._expect(self.shaping.steps)
            shape, diagnostics = ShapeFit(mean, head, hidden), {}
        shape.train(self.divergence, self.shaping)
        if shape.overflow() > MOST_OVERFLOW:
            raise diverged("its spread grew past what the log's rewards can add up to")
        if self.model.steps:
            diagnostics["training_share"] = self.model.steps * self.placing.batch / (steps * BATCH)
        return shape, diagnostics | {"steps": self.rows.trainer.steps_taken}

    def _fit_mean(self, mean: MeanFit, head: Head) -> tuple[ShapeFit, dict[str, Any]]:
        """Trains in rounds, each twice as long as the last, until little is left to change."""
        for count in range(1 if self.model.steps else MOST_ROUNDS):
            schedule = replace(self.placing, steps=self.placing.steps * 2**count)
            self._expect(schedule.steps + self.shaping.steps)
            mean.train(str(count), schedule)
            change, shape = mean.settle(), ShapeFit(mean, head, SHAPE_HIDDEN)
            if (change := self._relative(change, mean, shape)) < SETTLED:
                break
        if not np.isfinite(change):
            raise diverged("its means overflowed")
        if change > USABLE:
            raise FdeError(
                "not_converged",
                f"After {self.rows.trainer.steps_taken:,} steps the mean was still moving by {change:.1f} "
                "times the return's spread. Give it more with model.steps, or lower gamma.",
            )
        return shape, {"rounds": count + 1, "last_change": change}

    def fit_replicates(self, shape: ShapeFit) -> Iterator[ShapeFit]:
        rows, weight = self.rows, self.rows.weight
        placing, shaping = (
            Schedule(math.ceil(REPLICATE_STEPS * s.steps), s.batch, REPLICATE_RATE * s.rate)
            for s in (self.placing, self.shaping)
        )
        for replicate in range(self.settings.replicates):
            rows.weight = weight * rows.tensor(rows.task.resampling.of_rows(replicate))
            twin = shape.copy(str(replicate))
            if twin.mean.is_separate:
                twin.mean.train("", placing)
                twin.mean.settle()
            twin.train(self.divergence, shaping)
            yield twin

    def _relative(self, change: float, mean: MeanFit, shape: ShapeFit) -> float:
        rows = self.rows
        runs = rows.runs("spread", 0, 4_096)
        between_states = rows.actions.at(mean.network, runs.states, runs.taken).std(0).max().item()
        # A return without any spread is judged against the differences between states.
        return change / max(shape.spread.max().item(), 0.05 * between_states, 1e-3)
