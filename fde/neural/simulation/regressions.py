"""The supervised models that a simulator is made of."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from fde.neural.training import Lesson, Prior, Schedule, Trainer

HIDDEN = 32, 32
INPUT_PRECISION, HIDDEN_PRECISION, CHANCE_CAUTION = 0.5, 5.0, 0.3
LESSON_ROWS, NOISE_ROWS = 4_096, 1_024
# What a line leaves of a column is mere rounding below this.
EXACT = 1e-4
LEAST_NOISE, LOG_SPREAD_RANGE = 1e-3, (-4, 3)


@dataclass
class Sample:
    inputs: Tensor
    targets: Tensor
    weights: Tensor

    def __getitem__(self, rows: Tensor | slice) -> "Sample":
        return Sample(self.inputs[rows], self.targets[rows], self.weights[rows])

    def __len__(self) -> int:
        return len(self.inputs)

    def drawn(self, rng: np.random.Generator) -> "Sample":
        batch = self[torch.from_numpy(rng.integers(len(self), size=LESSON_ROWS)).to(self.inputs.device)]
        return Sample(batch.inputs, batch.targets, batch.weights[:, None] / self.weights.mean())


class Regression:
    def __init__(self, trainer: Trainer, name: str, widths: list[int]) -> None:
        self._trainer, self._name, self._network = trainer, name, trainer.network(name, widths)
        self._prior = Prior.around(self._network, INPUT_PRECISION, HIDDEN_PRECISION)

    def copy(self, name: str) -> Self:
        twin = copy.copy(self)
        twin._name, twin._network = f"{self._name} {name}", self._network.copy()
        return twin


class Amounts(Regression):
    """A line, and a network for what that leaves: each column's mean, and its relative spread."""

    def __init__(self, trainer: Trainer, name: str, inputs: int, outputs: int) -> None:
        super().__init__(trainer, name, [inputs, *HIDDEN, 2 * outputs])

    def fit(self, sample: Sample, schedule: Schedule) -> None:
        design = pad(sample.inputs, (0, 1), value=1.0).double()
        weighted = design.T * sample.weights
        # The ridge only settles columns that repeat others.
        ridge = 1e-4 * torch.eye(len(weighted)).to(design)
        ridge[-1, -1] = 1e-12
        self._line = torch.linalg.solve(weighted @ design + ridge, weighted @ sample.targets.double()).float()
        left = sample.targets - design.float() @ self._line
        size = left.square().mean(0).sqrt()
        is_rough = size > EXACT
        self._unit = size * is_rough
        rest = Sample(sample.inputs, left / size.clamp(min=EXACT), sample.weights)

        def lesson(iteration: int) -> Lesson:
            batch = rest.drawn(self._trainer.rng(self._name, iteration))
            some = batch[:NOISE_ROWS]
            noise = ((self._network(some.inputs).chunk(2, 1)[0] - some.targets).square() * some.weights).mean(
                0
            )
            noise += LEAST_NOISE
            least = noise[is_rough].min()
            weights = batch.weights * least * is_rough

            def slope(outputs: Tensor, part: slice) -> Tensor:
                means, log_spreads = outputs.chunk(2, 1)
                errors = means - batch.targets[part]
                squares = errors.square() / noise / (2 * log_spreads.clamp(*LOG_SPREAD_RANGE)).exp()
                # Weighing each error by its spread would give up on the rows that are hard to fit.
                by_mean, by_spread = errors / noise, (1 - squares.clamp(max=25)) / 2
                return torch.cat([by_mean * weights[part], by_spread * weights[part]], 1)

            return Lesson(batch.inputs, slope, least.item() / len(sample))

        if is_rough.any():
            self._trainer.train(self._name, self._network, lesson, schedule, self._prior)

    def __call__(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        bends, log_spreads = self._network(inputs).chunk(2, 1)
        means = torch.addmm(self._line[-1], inputs, self._line[:-1]) + self._unit * bends
        return means, log_spreads.clamp(*LOG_SPREAD_RANGE).exp() * (self._unit > 0) + (self._unit == 0)


class Chances(Regression):
    """The chance of each of several kinds of outcome."""

    def __init__(self, trainer: Trainer, name: str, inputs: int, counts: Tensor) -> None:
        self._kinds = len(counts)
        super().__init__(trainer, name, [inputs, *HIDDEN, self._kinds] if self._kinds > 1 else [inputs, 1])
        self._network.layers[-1][-1] = (counts / counts.sum()).log()

    def fit(self, sample: Sample, schedule: Schedule) -> None:
        def lesson(iteration: int) -> Lesson:
            batch = sample.drawn(self._trainer.rng(self._name, iteration))
            seen = one_hot(batch.targets, self._kinds)
            return Lesson(
                batch.inputs,
                lambda outputs, part: (outputs.softmax(1) - seen[part]) * batch.weights[part],
                CHANCE_CAUTION / len(sample),
            )

        if self._kinds > 1:
            self._trainer.train(self._name, self._network, lesson, schedule, self._prior)

    def __call__(self, inputs: Tensor) -> Tensor:
        return self._network(inputs).softmax(1)
