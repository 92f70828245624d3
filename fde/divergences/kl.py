"""-E log f under the backup. It is the default, so its gradient is written out."""

import math
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor

from fde.distributions.gaussian_mixture import GaussianMixture
from fde.divergences import Divergence
from fde.divergences.scores import nodes


def kl(floor: float) -> Divergence:
    def loss(model: GaussianMixture, backup: GaussianMixture, rng: Generator) -> Tensor:
        return _Likelihood.apply(model.weights, model.means, model.stds, backup, floor, rng)  # type: ignore[no-untyped-call]

    return loss


class _Likelihood(torch.autograd.Function):
    """The batch is the last axis throughout, so that every pass runs along long rows."""

    @staticmethod
    def forward(
        context: Any,
        weights: Tensor,
        means: Tensor,
        stds: Tensor,
        backup: GaussianMixture,
        floor: float,
        rng: Generator,
    ) -> Tensor:
        backup = backup.map(lambda part: part.T.contiguous()).smoothed(floor)
        points = nodes(backup, rng)
        masses = (backup.weights / len(points)).expand_as(points).flatten(0, 1)
        shares, means, stds = (part.T.contiguous() for part in (weights.clamp(min=1e-30), means, stds))
        inverse = (stds.square() + floor**2).rsqrt()
        standard = (points.flatten(0, 1) - means[:, None]).mul_(inverse[:, None])
        terms = torch.addcmul((shares * inverse).log()[:, None], standard, standard, value=-0.5)
        largest = terms.amax(0)
        density = terms.sub_(largest).clamp_(min=-60).exp_().sum(0)
        # Each component's share of each node, times the node's mass.
        held = terms.mul_(masses / density).sum(1)
        first = terms.mul_(standard).sum(1)
        second = terms.mul_(standard).sum(1)
        slopes = -held / shares, -first * inverse, (held - second) * inverse.square() * stds
        context.save_for_backward(torch.stack(slopes))
        return (masses * (math.log(2 * math.pi) / 2 - largest - density.log())).sum(0)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor | None, ...]:
        return *(context.saved_tensors[0] * slope).mT, None, None, None
