"""The one fitting loop. Each iteration freezes its targets, then takes a few steps toward them."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fde import archive
from fde.arrays import Array
from fde.errors import FdeError
from fde.fitting import Task
from fde.neural.network import Network
from fde.neural.soap import Soap

# Raise this when the stages change, so that a job that spans an upgrade starts afresh.
COURSE = 2
WARM_UP_STEPS = 50
# How small a column's weights may get, against their starting size, before their pull stops growing.
LEAST_RELEVANCE = 0.1


@dataclass
class Lesson:
    """One iteration's rows, in the order in which they are learnt."""

    inputs: Tensor
    slope: Callable[[Tensor, slice], Tensor]
    """From the outputs for a slice of the rows, the gradient of their summed loss."""
    caution: float = 0.0
    """The prior's weight for each row: the targets' noise over the size of the log."""
    pace: float = 1.0
    """A factor on the learning rate."""


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    rate: float


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior. The first layer is drawn toward zero, which drops useless columns; later
    layers toward where they started, since drawing those to zero erases small, real effects."""

    anchors: list[Tensor]
    precisions: list[float]

    @classmethod
    def around(cls, network: Network, per_input: float, hidden: float) -> "Prior":
        first, *later = network.weights()
        anchors = [torch.zeros_like(first), *(weights.clone() for weights in later)]
        return cls(anchors, [per_input * len(first)] + [hidden] * len(later))

    def pull(self, network: Network, gradient: Network, strength: float) -> None:
        pulls = torch._foreach_sub(network.weights(), self.anchors)
        # The smaller a column's weights, the harder they are pulled (automatic relevance determination).
        pulls[0].div_(pulls[0].square().mean(1, keepdim=True).mul_(len(pulls[0])).add_(LEAST_RELEVANCE))
        torch._foreach_mul_(pulls, [strength * precision for precision in self.precisions])
        torch._foreach_add_(gradient.weights(), pulls)


def diverged(what: str) -> FdeError:
    return FdeError(
        "diverged",
        f"The fit diverged: {what}. This happens when the policy strays far from a small log, or the "
        "learning rate is too high. Try more data, a policy nearer the logged one, or a lower gamma.",
    )


class Trainer:
    """Runs named stages. Every random draw follows from the seed, the stage and the iteration, so a
    resumed fit gives the same result as one that was never stopped."""

    def __init__(self, task: Task, device: torch.device) -> None:
        self._task, self.device = task, device
        saved = task.checkpoints and task.checkpoints.load()
        stored = archive.unpack(saved) if saved else archive.Stored({}, {})
        self._saved = stored.tensors if stored.facts.get("course") == COURSE else {}
        self.steps_taken, self.steps_planned = 0, 20_000

    def rng(self, stage: str, *counts: int) -> np.random.Generator:
        return np.random.default_rng([self._task.settings.seed, zlib.crc32(stage.encode()), *counts])

    def network(self, stage: str, widths: Sequence[int]) -> Network:
        return Network.random(widths, self.rng(f"{stage} start"), self.device)

    def train(
        self,
        stage: str,
        network: Network,
        lesson: Callable[[int], Lesson],
        schedule: Schedule,
        prior: Prior | None = None,
    ) -> None:
        optimiser, gradient = Soap(network.layers), Network([torch.zeros_like(w) for w in network.layers])
        state = network.layers + optimiser.state()
        step, iteration = self._resume(stage, state)
        while step < schedule.steps:
            current = lesson(iteration)
            count = max(1, round(len(current.inputs) / schedule.batch))
            size = -(-len(current.inputs) // count)
            for start in range(0, len(current.inputs), size)[: schedule.steps - step]:
                rows = slice(start, start + size)
                outputs, tape = network.forward(current.inputs[rows])
                network.backward(tape, current.slope(outputs, rows), gradient)
                if prior is not None:
                    prior.pull(network, gradient, current.caution * len(outputs))
                rate = schedule.rate * min(1, (step + 1) / WARM_UP_STEPS) * (1 - step / schedule.steps)
                step += 1
                try:
                    optimiser.step(gradient.layers, current.pace * rate, step)
                except torch.linalg.LinAlgError:
                    raise diverged("its gradients overflowed") from None
            iteration += 1
            if not network.layers[-1].sum().isfinite():
                raise diverged("its weights overflowed")
            self._task.progress(min(0.99, (self.steps_taken + step) / self.steps_planned))
            if self._task.checkpoints and self._task.checkpoints.is_due():
                self._task.checkpoints.save(self.state(_snapshot(stage, state, step, iteration)))
        self.steps_taken += step
        self._saved = {name: value for name, value in self._saved.items() if not name.startswith(f"{stage}.")}
        self._saved |= _snapshot(stage, network.layers, step, iteration)

    def state(self, unfinished: dict[str, Array] | None = None) -> bytes:
        return archive.pack(archive.Stored(self._saved | (unfinished or {}), {"course": COURSE}))

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        """For stages whose result is kept elsewhere, so that checkpoints do not grow with them."""
        before = dict(self._saved)
        yield
        self._saved = before

    def _resume(self, stage: str, state: list[Tensor]) -> tuple[int, int]:
        saved = archive.unnest(stage, self._saved)
        step, iteration = saved.pop("position", np.zeros(2, int)).tolist()
        for place, value in saved.items():
            state[int(place)].copy_(torch.tensor(value))
        return step, iteration


def _snapshot(stage: str, state: list[Tensor], step: int, iteration: int) -> dict[str, Array]:
    tensors = {str(place): tensor.cpu().numpy().copy() for place, tensor in enumerate(state)}
    return archive.nest(stage, tensors | {"position": np.array([step, iteration])})
