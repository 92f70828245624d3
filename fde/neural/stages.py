"""The course of a neural fit: coverage, then the mean until it settles, then the shape."""

from dataclasses import dataclass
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
MEAN_BATCH, SHAPE_BATCH = 512, 256
MEAN_RATE, SHAPE_RATE = 0.015, 0.015
ROWS_PER_STEP, FEWEST_STEPS, MOST_STEPS = 20, 600, 12_000
SHAPE_STEPS_SHARE = 0.4
MOST_ROUNDS = 3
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
        self.steps = int(np.clip(len(self.rows) // ROWS_PER_STEP, FEWEST_STEPS, MOST_STEPS))

    def _schedule(self, steps: float, batch: int, rate: float) -> Schedule:
        model = self.model
        # Wider layers need smaller steps.
        rate *= min(1, 64 / max(model.hidden or [64])) ** 0.5
        return Schedule(model.steps or int(steps), model.batch_size or batch, model.learning_rate or rate)

    def fit_share(self) -> MeanFit:
        share = MeanFit("share", self.payoff.of_leaving(), SHARE_HIDDEN)
        steps = int(np.clip(share.steps_needed, FEWEST_STEPS, MOST_STEPS))
        share.train("1", Schedule(steps, MEAN_BATCH, MEAN_RATE))
        return share

    def fit_return(self) -> tuple[MeanFit, ShapeFit, dict[str, Any]]:
        is_separate, head = self.model.mean == "separate", head_for(self.settings, len(self.payoff.scale))
        mean = MeanFit("mean", self.payoff, self.model.hidden or MEAN_HIDDEN if is_separate else None)
        steps = min(max(self.steps, mean.steps_needed), MOST_STEPS)
        shaping = self._schedule(
            max(FEWEST_STEPS, SHAPE_STEPS_SHARE * self.steps) if is_separate else 2 * steps,
            SHAPE_BATCH,
            SHAPE_RATE,
        )
        trainer, diagnostics = self.rows.trainer, {}
        for count in range(MOST_ROUNDS if is_separate else 0):
            schedule = self._schedule(steps * 2**count, MEAN_BATCH, MEAN_RATE)
            trainer.steps_planned = trainer.steps_taken + schedule.steps + shaping.steps
            mean.train(str(count), schedule)
            change, _ = mean.settle()
            shape = ShapeFit(mean, head, SHAPE_HIDDEN)
            diagnostics = {"rounds": count + 1, "last_change": self._relative(change, mean, shape)}
            if diagnostics["last_change"] < SETTLED or self.model.steps:
                break
        if not is_separate:
            trainer.steps_planned = trainer.steps_taken + shaping.steps
            shape = ShapeFit(mean, head, self.model.hidden or MEAN_HIDDEN)
        elif not np.isfinite(diagnostics["last_change"]):
            raise diverged("its means overflowed")
        elif diagnostics["last_change"] > USABLE:
            raise FdeError(
                "not_converged",
                f"After {trainer.steps_taken:,} steps the mean was still moving by "
                f"{diagnostics['last_change']:.1f} times the return's spread. "
                "Give it more with model.steps, or lower gamma.",
            )
        shape.train(divergence(self.settings.method, len(self.payoff.scale)), shaping)
        return mean, shape, diagnostics | {"steps": trainer.steps_taken}

    def _relative(self, change: float, mean: MeanFit, shape: ShapeFit) -> float:
        rows = self.rows
        runs = rows.runs("spread", 0, 4_096)
        between_states = rows.actions.at(mean.network, runs.states, runs.taken).std(0).max().item()
        # A return without any spread is judged against the differences between states.
        return change / max(shape.spread.max().item(), 0.05 * between_states, 1e-3)
