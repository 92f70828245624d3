"""Rewards in the units in which networks learn them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fde.arrays import Array
from fde.backup import discounted_steps, worst_step
from fde.neural.logged import LoggedRows
from fde.neural.rows import Rows, Runs


@dataclass
class Payoff:
    """A return is `shift` + `scale` times what a network gives.

    The shift is the return if every row were alike. Taking it out in float64 leaves float32 only
    what varies, however large the rewards are.
    """

    rows: Rows
    average: Array
    persistence: float
    """The mean discount of a row, endings included."""
    scale: Array
    centred: Tensor
    leak_step: tuple[Array, float] | None
    """The reward and discount that repeat after an unsupported choice, unless the log's policy acts."""

    @classmethod
    def of_rewards(cls, rows: LoggedRows) -> Self:
        backups, settings = rows.backups, rows.task.settings
        average = np.average(backups.reward, 0, backups.weight)
        persistence = float(np.average(backups.discount, weights=backups.weight))
        steps = _steps(persistence, settings.horizon)
        surprises = backups.reward - average + np.outer(backups.discount - persistence, average * steps)
        scale = np.maximum(surprises.std(0) * np.sqrt(steps), 1e-9 * np.abs(average) * steps + 1e-300)
        worst = None
        if settings.on_unsupported == "worst_case":
            worst = worst_step(backups, rows.task.log.summary.is_cost, settings.gamma, settings.horizon)
        return cls(rows, average, persistence, scale, rows.tensor((backups.reward - average) / scale), worst)

    def of_leaving(self) -> "Payoff":
        """Pays 1 on leaving the log's support, so that its value is the unsupported share."""
        nothing = torch.zeros_like(self.centred[:, :1])
        return Payoff(self.rows, np.zeros(1), self.persistence, np.ones(1), nothing, (np.ones(1), 0.0))

    @property
    def steps(self) -> float:
        """How many rewards a return adds up, in effect."""
        return _steps(self.persistence, self.rows.horizon)

    @property
    def shift(self) -> Array:
        return self.average * self.steps

    @property
    def falls_back(self) -> bool:
        return self.leak_step is None

    def _shift_after(self, runs: Runs) -> Tensor:
        later = (
            self.steps
            if runs.steps_left is None
            else discounted_steps(self.persistence, runs.steps_left[:, None] - 1)
        )
        return self.rows.tensor(self.average / self.scale) * later

    def reward(self, runs: Runs) -> Tensor:
        return self.centred[runs.rows] + (runs.discount[:, None] - self.persistence) * self._shift_after(runs)

    def after_leak(self, runs: Runs) -> Tensor:
        """The return from an unsupported choice at each row's next state."""
        reward, discount = self.leak_step or (np.zeros(1), 0.0)
        repeats = (
            1
            if runs.steps_left is None
            else discounted_steps(discount, (runs.steps_left[:, None] - 1).clamp(min=1))
        )
        return self.rows.tensor(reward / self.scale) * repeats - self._shift_after(runs)


def _steps(persistence: float, horizon: int | None) -> float:
    return 1 / (1 - persistence) if horizon is None else discounted_steps(persistence, horizon)
