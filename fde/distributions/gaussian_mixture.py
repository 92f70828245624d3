import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from fde.distributions.base import Distribution

MOST_ROOT_STEPS = 200


def normal_density(standard: Tensor) -> Tensor:
    # The cap keeps exp off its slow path for results too small to matter.
    return torch.exp(-0.5 * standard.square().clamp(max=160)) / math.sqrt(2 * math.pi)


@dataclass
class GaussianMixture(Distribution):
    """A component with no spread is a point mass."""

    stds: Tensor

    def variance(self) -> Tensor:
        return super().variance() + (self.weights * self.stds.square()).sum(-1)

    def push_forward(self, shift: Tensor, scale: Tensor) -> "GaussianMixture":
        return GaussianMixture(self.weights, shift + scale * self.means, scale * self.stds)

    def smoothed(self, std: float) -> "GaussianMixture":
        return GaussianMixture(self.weights, self.means, (self.stds.square() + std**2).sqrt())

    def _standardise(self, points: Tensor) -> Tensor:
        standard = (points[..., None] - self.means[..., None, :]) / self.stds[..., None, :]
        return standard.nan_to_num(nan=40).clamp(-40, 40)

    def _sum(self, terms: Tensor) -> Tensor:
        return (self.weights[..., None, :] * terms).sum(-1)

    def cdf(self, points: Tensor) -> Tensor:
        return self._sum(ndtr(self._standardise(points))).clamp(0, 1)

    def shortfall(self, points: Tensor) -> Tensor:
        standard, gaps = self._standardise(points), points[..., None] - self.means[..., None, :]
        return self._sum(gaps * ndtr(standard) + self.stds[..., None, :] * normal_density(standard))

    def quantile(self, levels: Tensor) -> Tensor:
        """Newton's method, which bisects wherever it would leave the bracket or stall."""
        shape = (*self.weights.shape[:-1], levels.shape[-1])
        size = self.weights.shape[-1]
        flat = self.map(lambda part: part[..., None, :].expand(*shape, size).reshape(-1, size))
        levels = levels.expand(shape).reshape(-1, 1)
        # The mixture's quantile lies among those of its components.
        own = flat.means + flat.stds * ndtri(levels)
        low, high = own.amin(-1, keepdim=True), own.amax(-1, keepdim=True)
        tolerance = 1e-10 * (high - low) + 1e-15 * high.abs()
        point, last_step = (flat.weights * own).sum(-1, keepdim=True), high - low
        found, open_rows = torch.empty_like(point), torch.arange(len(point))
        for _ in range(MOST_ROOT_STEPS):
            standard = flat._standardise(point)
            excess = flat._sum(ndtr(standard)) - levels
            slope = flat._sum(
                normal_density(standard) / flat.stds[:, None].clamp(min=1e-300) * (flat.stds[:, None] > 0)
            )
            low, high = torch.where(excess < 0, point, low), torch.where(excess < 0, high, point)
            newton = point - excess / slope
            is_sound = (newton >= low) & (newton <= high) & ((newton - point).abs() <= last_step / 2)
            following = torch.where(is_sound, newton, (low + high) / 2)
            point, last_step = following, (following - point).abs()
            found[open_rows] = point
            unsettled = (last_step > tolerance)[:, 0]
            if not unsettled.any():
                break
            if 2 * unsettled.sum() < len(unsettled) > 64:
                state = (open_rows, levels, low, high, tolerance, point, last_step)
                open_rows, levels, low, high, tolerance, point, last_step = (x[unsettled] for x in state)
                flat = flat[unsettled]
        return self._snapped(found.view(shape))

    def _snapped(self, points: Tensor) -> Tensor:
        """A root that was closing in on a point mass is that point."""
        is_atom = (self.stds == 0) & (self.weights > 0)
        if not is_atom.any():
            return points
        distances = (points[..., None] - self.means[..., None, :]).abs()
        distance, nearest = distances.masked_fill(~is_atom[..., None, :], math.inf).min(-1)
        reach = 1e-8 * (self.means.abs() + self.stds).amax(-1, keepdim=True)
        return torch.where(distance <= reach, self.means.gather(-1, nearest), points)

    def parameters(self) -> dict[str, Any]:
        held = self[self.weights > 0]
        return {
            "family": "gaussian_mixture",
            "weights": held.weights.tolist(),
            "means": held.means.tolist(),
            "stds": held.stds.tolist(),
        }
