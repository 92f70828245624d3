from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from fde.distributions.base import LEVEL_TOLERANCE, Distribution

TILT_HALVINGS = 24


@dataclass
class Atoms(Distribution):
    """Point masses at `means`."""

    @classmethod
    def matching(cls, law: Distribution, values: Tensor) -> "Atoms":
        """Rounds a law to the nearest of the sorted values, then tilts it to keep its mean."""
        below = law.cdf((values[1:] + values[:-1]) / 2)
        masses = below.diff(prepend=torch.zeros_like(below[..., :1]), append=torch.ones_like(below[..., :1]))
        logits, places = masses.clamp(min=1e-9).log(), (values - values[0]) / (values[-1] - values[0])
        wanted = ((law.mean() - values[0]) / (values[-1] - values[0])).clamp(1e-6, 1 - 1e-6)[..., None]
        tilt, step = torch.zeros_like(wanted), 64.0
        for _ in range(TILT_HALVINGS):
            step /= 2
            tilt += step * torch.sign(wanted - (logits + tilt * places).softmax(-1) @ places[:, None])
        weights = (logits + tilt * places).softmax(-1)
        return cls(weights, values.expand_as(weights))

    @cached_property
    def _sorted(self) -> tuple[Tensor, Tensor, Tensor]:
        """The atoms in order, with the mass and the first moment below each and below infinity."""
        values, weights = self.means, self.weights
        if (values.diff() < 0).any():
            values, order = values.sort()
            weights = weights.gather(-1, order)
        mass, moment = (torch.nn.functional.pad(x.cumsum(-1), (1, 0)) for x in (weights, weights * values))
        return values.contiguous(), mass, moment

    def _for_each(self, points: Tensor) -> Tensor:
        return points.expand(*self.weights.shape[:-1], -1).contiguous()

    def _count_up_to(self, points: Tensor) -> Tensor:
        # 0.1 + 0.2 is an atom at 0.3.
        return torch.searchsorted(self._sorted[0], self._for_each(points + 1e-12 * points.abs()), right=True)

    def cdf(self, points: Tensor) -> Tensor:
        return self._sorted[1].gather(-1, self._count_up_to(points)).clamp(0, 1)

    def quantile(self, levels: Tensor) -> Tensor:
        values, mass, _ = self._sorted
        reached = self._for_each(levels * (1 - LEVEL_TOLERANCE)) * mass[..., -1:]
        return values.gather(-1, torch.searchsorted(mass, reached).clamp(1, values.shape[-1]) - 1)

    def shortfall(self, points: Tensor) -> Tensor:
        _, mass, moment = self._sorted
        count = self._count_up_to(points)
        return (points * mass.gather(-1, count) - moment.gather(-1, count)).clamp(min=0)

    def parameters(self) -> dict[str, Any]:
        held = self.weights > 0
        values, places = self.means[held].unique(return_inverse=True)
        weights = torch.zeros_like(values).index_add_(0, places, self.weights[held])
        return {"family": "categorical", "atoms": values.tolist(), "probabilities": weights.tolist()}
