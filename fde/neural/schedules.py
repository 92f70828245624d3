"""How long each stage trains, unless the job says."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fde.neural.training import Schedule, Trainer
from fde.specs.job import JobSettings, Model

MEAN_HIDDEN, SHAPE_HIDDEN, SHARE_HIDDEN = [48] * 4, [48] * 3, [32] * 3
BATCH, SMALL_BATCH, RATE = 512, 256, 0.015
ROWS_PER_STEP, FEWEST_STEPS, MOST_STEPS = 20, 500, 12_000
SIMULATOR, CHAINS = Schedule(steps=700, batch=256, rate=0.02), 2_048
# Simulated rows carry no noise in their rewards, and repay as much more training as this many logged ones.
SIMULATED_ROWS_WORTH = 14_000
SHAPE_STEPS_SHARE, FEWEST_JOINT_STEPS, SMALL_LOG = 0.55, 1_200, 10_000
REPLICATE_STEPS, REPLICATE_RATE = 0.25, 1.0


@dataclass(frozen=True)
class Refit:
    """A refit starts from a fit, and so needs fewer and smaller steps. These are factors on them."""

    name: str
    steps: float
    rate: float
    chains: int
    """Of simulated steps."""

    @classmethod
    def to_finish(cls, held_share: float) -> Self:
        return cls("whole", 0.05 + 2 * held_share, 0.05 + 3 * held_share, CHAINS)

    @classmethod
    def for_replicate(cls, number: int) -> Self:
        return cls(str(number), REPLICATE_STEPS, REPLICATE_RATE, CHAINS // 4)

    def of(self, schedule: Schedule, pace: float = 1) -> Schedule:
        return Schedule(
            math.ceil(self.steps * schedule.steps), schedule.batch, pace * self.rate * schedule.rate
        )


def usual_steps(rows: int, needed: int) -> int:
    return int(np.clip(max(rows // ROWS_PER_STEP, needed), FEWEST_STEPS, MOST_STEPS))


@dataclass
class Schedules:
    settings: JobSettings
    trainer: Trainer

    @property
    def model(self) -> Model:
        return self.settings.model

    @property
    def hidden(self) -> list[int]:
        return self.model.hidden or MEAN_HIDDEN

    def _schedule(self, steps: float, batch: int) -> Schedule:
        model = self.model
        # Wider layers need smaller steps.
        rate = RATE * min(1, 64 / max(self.hidden))
        return Schedule(model.steps or int(steps), model.batch_size or batch, model.learning_rate or rate)

    def of_share(self, needed: int) -> Schedule:
        return Schedule(usual_steps(0, needed), BATCH, RATE)

    def of_simulator(self, rows: int) -> Schedule:
        steps = min(SIMULATOR.steps + rows // ROWS_PER_STEP, MOST_STEPS)
        return Schedule(self.model.steps or steps, SIMULATOR.batch, SIMULATOR.rate)

    def of_mean(self, rows: int, needed: int) -> Schedule:
        return self._schedule(usual_steps(rows, needed), BATCH)

    def of_shape(self, rows: int, needed: int) -> Schedule:
        steps = usual_steps(rows, needed)
        if self.model.mean == "joint":
            return self._schedule(max(2 * steps, FEWEST_JOINT_STEPS), SMALL_BATCH)
        batch = BATCH if rows > SMALL_LOG else SMALL_BATCH
        return self._schedule(max(FEWEST_STEPS, SHAPE_STEPS_SHARE * steps), batch)

    def share_of_usual(self, rows: int, needed: int) -> float:
        schedule = self.of_mean(rows, needed)
        return schedule.steps * schedule.batch / (usual_steps(rows, needed) * BATCH)

    def expect(self, mean_steps: int) -> None:
        """Tells the progress bar about what is still to come, roughly."""
        steps = mean_steps + (self.model.steps or max(FEWEST_STEPS, SHAPE_STEPS_SHARE * mean_steps))
        refits = REPLICATE_STEPS * (1 + self.settings.replicates) * (steps + self.trainer.steps_taken)
        self.trainer.steps_planned = self.trainer.steps_taken + int(steps + refits)
