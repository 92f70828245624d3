from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor

# Sums of rounded weights may fall this far short of a level that they truly reach.
LEVEL_TOLERANCE = 1e-9


@dataclass
class Distribution(ABC):
    """Mixtures of M components. Every field has the shape (..., M).

    Levels and points have the shape (L,) or (..., L), and give figures of the shape (..., L).
    """

    weights: Tensor
    means: Tensor

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda part: part[index])

    def map(self, change: Any) -> Self:
        return type(self)(*(change(getattr(self, field.name)) for field in fields(self)))

    def mean(self) -> Tensor:
        return (self.weights * self.means).sum(-1)

    def variance(self) -> Tensor:
        return (self.weights * (self.means - self.mean()[..., None]).square()).sum(-1)

    def push_forward(self, shift: Tensor, scale: Tensor) -> Self:
        """The law of shift + scale · Z, for scale ≥ 0. Both broadcast against (..., M)."""
        return replace(self, means=shift + scale * self.means)

    def mix(self, probabilities: Tensor) -> Self:
        """Mixes over the last batch axis."""
        weighted = replace(self, weights=self.weights * probabilities[..., None])
        return weighted.map(lambda part: part.flatten(-2))

    def with_atom(self, value: float, weight: Tensor) -> Self:
        """Adds a point mass, whose weight has the shape (..., 1)."""
        padded = self.map(lambda part: torch.nn.functional.pad(part, (0, 1)))
        padded.weights[..., -1:], padded.means[..., -1] = weight, value
        return padded

    @abstractmethod
    def cdf(self, points: Tensor) -> Tensor: ...

    @abstractmethod
    def quantile(self, levels: Tensor) -> Tensor:
        """The smallest z with F(z) ≥ level."""

    @abstractmethod
    def shortfall(self, points: Tensor) -> Tensor:
        """E (x - Z)₊ at each point x."""

    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """Of a single distribution, as JSON."""

    def cvar(self, shares: Tensor, upper: bool = False) -> Tensor:
        """The mean of the lowest (or highest) share of returns: q - E (q - Z)₊ / share.

        This form (Rockafellar and Uryasev, 2002) splits an atom at the quantile q exactly.
        """
        mean = self.mean()[..., None]
        inner = torch.where(shares < 1, shares, 0.5)
        edge = self.quantile(1 - inner if upper else inner)
        below = self.shortfall(edge)
        tail_mean = edge + (below + mean - edge).clamp(min=0) / inner if upper else edge - below / inner
        return torch.where(shares < 1, tail_mean, mean)
