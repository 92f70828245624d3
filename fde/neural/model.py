"""The trained networks, as distributions in the user's units."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fde.archive import Stored, unnest
from fde.arrays import Array
from fde.distributions.atoms import Atoms
from fde.distributions.base import Distribution
from fde.neural.actions import Actions, Choices
from fde.neural.heads import Head, MixtureHead
from fde.neural.network import Network
from fde.neural.shapes import lifted


@dataclass
class Units:
    shift: Array
    scale: Array
    spread: Array
    """Of the shape network, as a multiple of the scale."""
    worst: Array
    """The return after an unsupported choice, where that is the worst case."""
    atoms: Array
    """Every possible return, where there are few. Else empty."""


@dataclass
class Outputs:
    """For each of n rows, k pairs and how likely each is."""

    means: Tensor
    shapes: Tensor
    probabilities: Tensor


@dataclass
class ReturnModel:
    means: list[Network]
    """The job's own, then one for each replicate, as with the shapes."""
    shapes: list[Network]
    head: Head
    units: Units

    def outputs(self, which: int, actions: Actions, states: Tensor, choices: Choices) -> Outputs:
        means = actions.over(self.means[which], states, choices)
        shapes = actions.over(
            lambda inputs: self.shapes[which](lifted(self.means[0], inputs)), states, choices
        )
        return Outputs(*(part.cpu().double() for part in (means, shapes, choices.probabilities)))

    def distribution(self, outputs: Outputs, weights: Array) -> Distribution:
        units, one = self.units, torch.ones(1, dtype=torch.float64)
        means = outputs.means @ torch.from_numpy(units.scale * weights) + float(units.shift @ weights)
        pairs = self.head(outputs.shapes, torch.from_numpy(units.scale * units.spread * weights))
        pairs = pairs.push_forward(means[..., None], one)
        if len(units.atoms) and weights[0]:
            pairs = Atoms.matching(pairs, torch.from_numpy(np.sort(units.atoms * weights[0])))
        total = outputs.probabilities.sum(1, keepdim=True)
        if not len(units.worst):
            return pairs.mix(outputs.probabilities / total.clamp(min=1e-300))
        lost = torch.where(total < 1 - 1e-6, 1 - total, 0)
        return pairs.mix(outputs.probabilities / (total + lost)).with_atom(float(units.worst @ weights), lost)

    def joint_parameters(self, outputs: Outputs) -> list[dict[str, Any]]:
        assert isinstance(self.head, MixtureHead)
        weights, offsets, factors = self.head.parts(outputs.shapes)
        shift, scale, spread = (
            torch.from_numpy(x) for x in (self.units.shift, self.units.scale, self.units.spread)
        )
        factors = (scale * spread)[:, None] * factors
        parts = {
            "weights": weights * outputs.probabilities[..., None],
            "means": shift + scale * (outputs.means[..., None, :] + spread * offsets),
            "covariances": factors @ factors.mT,
        }
        return [
            {"family": "multivariate_gaussian_mixture"}
            | {name: part[row].flatten(0, 1).tolist() for name, part in parts.items()}
            for row in range(len(weights))
        ]

    def store(self) -> dict[str, Array]:
        means = {f"mean{place}": network.store() for place, network in enumerate(self.means)}
        shapes = {f"shape{place}": network.store() for place, network in enumerate(self.shapes)}
        return Stored.of(**means, **shapes, units=vars(self.units)).tensors

    @classmethod
    def restore(cls, stored: dict[str, Array], head: Head, fits: int) -> Self:
        means, shapes = (
            [Network.restore(unnest(f"{name}{place}", stored)) for place in range(fits)]
            for name in ("mean", "shape")
        )
        return cls(
            means,
            shapes,
            head,
            Units(**{name: value.copy() for name, value in unnest("units", stored).items()}),
        )
