"""All that differs between discrete and continuous actions: how a network takes them, how the logged
policy is modelled, and which of them the log supports."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

FEWEST_ROWS_OF_AN_ACTION = 10
# How many times an action should have turned up in a region before its absence means something.
TELLING_ABSENCE = 12
RANGE_MARGIN, DEVIATION_MARGIN = 0.05, 0.5
LOG_SPREAD_RANGE = -6, 3


class Choices(NamedTuple):
    """What is done in each of n states: k actions, and how likely each is."""

    actions: Tensor | None
    """(n, k) if discrete, (n, k, columns) if continuous, or None for every discrete action."""
    probabilities: Tensor
    leak: Tensor
    """The chance of an unsupported action. It is missing from `probabilities` unless a fallback took it."""


def draw_places(chances: Tensor, uniform: Tensor) -> Tensor:
    """A column for each row, by chances that need not sum to 1."""
    running = chances.cumsum(1)
    return (running[:, :-1] <= uniform[:, None] * running[:, -1:]).sum(1)


class Actions(ABC):
    """`habits` are the outputs of the network that models the logged policy."""

    @abstractmethod
    def widths(self, inputs: int, outputs: int) -> tuple[int, int]:
        """Of a network that gives `outputs` numbers for a state of `inputs` numbers and an action."""

    @abstractmethod
    def inputs(self, states: Tensor, actions: Tensor) -> Tensor: ...

    @abstractmethod
    def pick(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """A network's outputs for the given actions."""

    @abstractmethod
    def unpick(self, slope: Tensor, actions: Tensor) -> Tensor:
        """The gradient at all outputs, from that at the picked ones."""

    @abstractmethod
    def listed(self, choices: Choices) -> Tensor:
        """The k actions of each state, with the shape (n, k, ...)."""

    @abstractmethod
    def over(self, network: Callable[[Tensor], Tensor], states: Tensor, choices: Choices) -> Tensor:
        """(n, k, outputs)"""

    @property
    @abstractmethod
    def habit_width(self) -> int: ...

    @abstractmethod
    def habit_slope(self, habits: Tensor, taken: Tensor) -> Tensor:
        """The gradient of the negative log-likelihood."""

    @abstractmethod
    def calibrated(self, habits: Tensor, taken: Tensor) -> Self:
        """With the limits of support, set so that every logged pair is within them."""

    @abstractmethod
    def allows(self, habits: Tensor, actions: Tensor) -> Tensor:
        """For actions of the shape (n, k, ...), whether the log supports each."""

    @abstractmethod
    def choose(self, habits: Tensor, wanted: Tensor, is_known: Tensor, falls_back: bool) -> Choices:
        """From the policy's probabilities or equally likely actions. `is_known` is for the states."""

    def at(self, network: Callable[[Tensor], Tensor], states: Tensor, actions: Tensor) -> Tensor:
        return self.pick(network(self.inputs(states, actions)), actions)


@dataclass
class DiscreteActions(Actions):
    """A network has one head for each action."""

    floors: Tensor
    """The logged log-probability below which each action counts as never taken."""

    @property
    def habit_width(self) -> int:
        return len(self.floors)

    def widths(self, inputs: int, outputs: int) -> tuple[int, int]:
        return inputs, len(self.floors) * outputs

    def inputs(self, states: Tensor, actions: Tensor) -> Tensor:
        return states

    def _rows(self, actions: Tensor) -> Tensor:
        return (
            torch.arange(0, len(actions) * len(self.floors), len(self.floors), device=actions.device)
            + actions
        )

    def pick(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return outputs.view(-1, outputs.shape[1] // len(self.floors)).index_select(0, self._rows(actions))

    def unpick(self, slope: Tensor, actions: Tensor) -> Tensor:
        spread = slope.new_zeros(len(slope) * len(self.floors), slope.shape[1])
        return spread.index_copy_(0, self._rows(actions), slope).view(len(slope), -1)

    def listed(self, choices: Choices) -> Tensor:
        return torch.arange(len(self.floors), device=self.floors.device).expand_as(choices.probabilities)

    def over(self, network: Callable[[Tensor], Tensor], states: Tensor, choices: Choices) -> Tensor:
        outputs = network(states).unflatten(1, (len(self.floors), -1))
        return outputs if choices.actions is None else outputs.take_along_dim(choices.actions[..., None], 1)

    def habit_slope(self, habits: Tensor, taken: Tensor) -> Tensor:
        return habits.softmax(1) - torch.nn.functional.one_hot(taken, len(self.floors))

    def calibrated(self, habits: Tensor, taken: Tensor) -> Self:
        floors = []
        for action, scores in enumerate(habits.log_softmax(1).T):
            lowest = scores[taken == action].sort().values[:FEWEST_ROWS_OF_AN_ACTION]
            if len(lowest) < FEWEST_ROWS_OF_AN_ACTION:
                floors.append(np.inf)
                continue
            # Would the action have shown up below its lowest score, had it gone on at the same rate?
            without, among = (
                (scores < lowest[0]).sum(),
                ((scores >= lowest[0]) & (scores <= lowest[-1])).sum(),
            )
            floors.append(
                lowest[0].item() - 0.1 if without * (len(lowest) - 1) / among > TELLING_ABSENCE else -np.inf
            )
        return type(self)(habits.new_tensor(floors))

    def allows(self, habits: Tensor, actions: Tensor) -> Tensor:
        # The column past the last stands for the actions that the log lacks.
        return torch.nn.functional.pad(habits.log_softmax(1) >= self.floors, (0, 1)).gather(1, actions)

    def choose(self, habits: Tensor, wanted: Tensor, is_known: Tensor, falls_back: bool) -> Choices:
        is_open = (habits.log_softmax(1) >= self.floors) & is_known[:, None]
        kept, leak = wanted[:, :-1] * is_open, wanted[:, -1] + (wanted[:, :-1] * ~is_open).sum(1)
        return Choices(None, kept + leak[:, None] * habits.softmax(1) if falls_back else kept, leak)


@dataclass
class ContinuousActions(Actions):
    """A network takes the action as an input. The logged policy is modelled as a Gaussian."""

    bounds: Tensor
    """(2, columns): the range of the logged actions."""
    deviations: Tensor
    """(2, columns): how far they strayed from the habit, in its standard deviations."""

    @property
    def habit_width(self) -> int:
        return 2 * self.bounds.shape[1]

    def widths(self, inputs: int, outputs: int) -> tuple[int, int]:
        return inputs + self.bounds.shape[1], outputs

    def inputs(self, states: Tensor, actions: Tensor) -> Tensor:
        return torch.cat([states, actions], -1)

    def pick(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return outputs

    def unpick(self, slope: Tensor, actions: Tensor) -> Tensor:
        return slope

    def listed(self, choices: Choices) -> Any:
        return choices.actions

    def over(self, network: Callable[[Tensor], Tensor], states: Tensor, choices: Choices) -> Tensor:
        actions = self.listed(choices)
        inputs = self.inputs(states[:, None].expand(-1, actions.shape[1], -1), actions)
        return network(inputs.flatten(0, 1)).unflatten(0, actions.shape[:2])

    @staticmethod
    def gaussian(habits: Tensor) -> tuple[Tensor, Tensor]:
        centre, log_spread = habits.chunk(2, -1)
        return centre, log_spread.clamp(*LOG_SPREAD_RANGE).exp()

    def habit_slope(self, habits: Tensor, taken: Tensor) -> Tensor:
        centre, spread = self.gaussian(habits)
        # The natural gradient, which stays bounded as the spread shrinks.
        return torch.cat([centre - taken, (1 - ((taken - centre) / spread).square().clamp(max=25)) / 4], 1)

    def calibrated(self, habits: Tensor, taken: Tensor) -> Self:
        centre, spread = self.gaussian(habits)
        outward = habits.new_tensor([[-1], [1]])
        bounds, deviations = (
            torch.stack(values.aminmax(dim=0)) for values in (taken, (taken - centre) / spread)
        )
        margin = RANGE_MARGIN * (bounds[1] - bounds[0]) + 1e-5
        return type(self)(bounds + outward * margin, deviations + outward * DEVIATION_MARGIN)

    def allows(self, habits: Tensor, actions: Tensor) -> Tensor:
        centre, spread = self.gaussian(habits[:, None])
        low = torch.maximum(self.bounds[0], centre + spread * self.deviations[0])
        high = torch.minimum(self.bounds[1], centre + spread * self.deviations[1])
        return ((actions >= low) & (actions <= high)).all(-1)

    def choose(self, habits: Tensor, wanted: Tensor, is_known: Tensor, falls_back: bool) -> Choices:
        is_open = self.allows(habits, wanted) & is_known[:, None]
        if not is_open.all():
            centre, spread = self.gaussian(habits[:, None])
            # Alternate sides stand for the logged policy's noise, with its mean and variance.
            sides = 1 - 2 * (torch.arange(wanted.shape[1], device=wanted.device)[:, None] % 2)
            usual = (centre + spread * sides * (wanted.shape[1] > 1)).clamp(*self.bounds)
            wanted = torch.where(is_open[..., None], wanted, usual)
        return Choices(wanted, (is_open | falls_back) / wanted.shape[1], (~is_open).float().mean(1))
