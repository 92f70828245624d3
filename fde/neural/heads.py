"""From a network's outputs to distributions."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from numpy.random import Generator
from torch import Tensor

from fde.distributions.atoms import Atoms
from fde.distributions.base import Distribution
from fde.distributions.gaussian_mixture import GaussianMixture

FINE_LEVELS, TRAINING_LEVELS = 256, 16


def _positive(values: Tensor) -> Tensor:
    """Exponential below zero, and linear above. Exponential growth where the log is thin would be
    fed back through the backups, and explode."""
    return values.clamp(max=0).exp() + values.relu()


def _far(values: Tensor) -> Tensor:
    return values + values.square() * values / 6


class Head(Protocol):
    @property
    def width(self) -> int: ...

    def start(self) -> Tensor:
        """Outputs that give about a standard normal."""

    def __call__(self, outputs: Tensor, direction: Tensor, rng: Generator | None = None) -> Distribution:
        """The law of direction · Z. `rng` is given in training."""


@dataclass
class MixtureHead:
    components: int
    dimensions: int
    is_centred: bool
    """Whether the mean is held at zero, because another network gives it."""

    @property
    def _sizes(self) -> list[int]:
        count, d = self.components, self.dimensions
        return [1, count, count * d, count * d, count * d * (d - 1) // 2]

    @property
    def width(self) -> int:
        return sum(self._sizes)

    def start(self) -> Tensor:
        outputs = torch.zeros(self.width)
        _, logits, offsets, log_stds, _ = outputs.split(self._sizes)
        places = torch.linspace(-1, 1, self.components) * (self.components > 1)
        logits -= 1.5 * places.square()
        for axis, column in enumerate(offsets.view(self.components, -1).T):
            column += 1.2 * places.roll(axis * self.components // (2 * self.dimensions))
        log_stds -= 0.5
        return outputs

    def parts(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Weights (..., M), means (..., M, d), and the Cholesky factors (..., M, d, d) of the covariances."""
        size, logits, offsets, log_stds, lower = outputs.clamp(min=-15).split(self._sizes, -1)
        shape, size = (self.components, self.dimensions), _positive(size)
        # An offset can reach a rare disaster far from the other components.
        weights, means = logits.softmax(-1), (size * _far(offsets)).unflatten(-1, shape)
        if self.is_centred:
            means = means - (weights[..., None] * means).sum(-2, keepdim=True)
        stds = (size * _positive(log_stds)).unflatten(-1, shape)
        if self.dimensions == 1:
            return weights, means, stds[..., None]
        factors = torch.diag_embed(torch.ones_like(stds))
        rows, columns = torch.tril_indices(self.dimensions, self.dimensions, -1)
        factors[..., rows, columns] = _far(lower.unflatten(-1, (self.components, -1)))
        return weights, means, stds[..., None] * factors / factors.norm(dim=-1, keepdim=True)

    def __call__(self, outputs: Tensor, direction: Tensor, rng: Generator | None = None) -> GaussianMixture:
        weights, means, factors = self.parts(outputs)
        if self.dimensions == 1:
            scalar = GaussianMixture(weights, means[..., 0], factors[..., 0, 0])
            # In training a scalar return has only the one direction.
            return (
                scalar
                if rng
                else GaussianMixture(weights, scalar.means * direction, scalar.stds * direction.abs())
            )
        along = direction[..., None, :]
        return GaussianMixture(
            weights, (means * along).sum(-1), (factors * along[..., None]).sum(-2).norm(dim=-1)
        )


@dataclass
class QuantileHead:
    """Equal atoms at fixed levels."""

    width: int

    def start(self) -> Tensor:
        return torch.special.ndtri((torch.arange(self.width) + 0.5) / self.width)

    def __call__(self, outputs: Tensor, direction: Tensor, rng: Generator | None = None) -> Atoms:
        return Atoms(torch.full_like(outputs, 1 / self.width), outputs * direction)


@dataclass
class ImplicitQuantileHead:
    """The quantile function as a cosine series in the level, trained at random levels."""

    width: int

    def start(self) -> Tensor:
        return -1.4 * (torch.arange(self.width) == 1)

    def __call__(self, outputs: Tensor, direction: Tensor, rng: Generator | None = None) -> Atoms:
        edges: Any = torch.linspace(0, 1, (TRAINING_LEVELS if rng else FINE_LEVELS) + 1).to(outputs)
        if rng:
            edges[1:-1] += outputs.new_tensor(rng.uniform(-0.5, 0.5, TRAINING_LEVELS - 1)) / TRAINING_LEVELS
        orders = torch.arange(self.width).to(outputs)[:, None]
        # Damping the higher terms keeps the function smooth between the levels that it has seen.
        basis = torch.cos(math.pi * orders * (edges[1:] + edges[:-1]) / 2) / orders.clamp(min=1)
        values = outputs @ basis * direction
        return Atoms(edges.diff().expand_as(values), values)


def make_head(family: str, components: int, dimensions: int, is_centred: bool) -> Head:
    if family == "gaussian_mixture":
        return MixtureHead(components, dimensions, is_centred)
    return QuantileHead(components) if family == "quantiles" else ImplicitQuantileHead(components)
