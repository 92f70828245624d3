"""Scoring rules on densities, in expectation under the backup.

A terminal backup is a point mass, so both sides are first smoothed by N(0, floor²). The floor then
cancels, and does not build up through the backups.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import softplus
from torch.special import log_ndtr

from fde.distributions.gaussian_mixture import GaussianMixture
from fde.divergences import Divergence
from fde.divergences.kernels import expectation, gaussian_kernel

NODES, HAZARD_NODES = 4, 48


def _lower_strata(like: Tensor, count: int, rng: Generator) -> Tensor:
    """One random level in each of the lower half of `count` slices, on a new first axis."""
    places = np.arange(count // 2).reshape(-1, *[1] * like.ndim)
    return like.new_tensor((places + rng.random(like.shape)) / count).clamp_(min=1e-6)


def nodes(law: GaussianMixture, rng: Generator) -> Tensor:
    """Equally likely points of each component, on a new first axis.

    They are random, since a mixture would collapse onto fixed ones, and mirrored, so that they add no
    noise to a mean.
    """
    offsets = law.stds * math.sqrt(2) * _lower_strata(law.means, NODES, rng).mul_(2).sub_(1).erfinv_()
    return torch.cat([law.means + offsets, law.means - offsets])


def mean_under(law: GaussianMixture, function: Callable[[Tensor], Tensor], rng: Generator) -> Tensor:
    points = nodes(law, rng).movedim(0, 1)
    return (function(points.flatten(1)).view(points.shape).mean(1) * law.weights).sum(1)


def _log_terms(law: GaussianMixture, points: Tensor) -> tuple[Tensor, Tensor]:
    """Each component's weighted log-density, and the standardised points: (components, n, points)."""
    weights, means, stds = (part.T[..., None] for part in (law.weights, law.means, law.stds))
    standard = (points - means) / stds
    return (weights.clamp(min=1e-30) / stds).log() - standard.square() / 2 - math.log(
        2 * math.pi
    ) / 2, standard


def log_density(law: GaussianMixture, points: Tensor) -> Tensor:
    return _log_terms(law, points)[0].logsumexp(0)


def _smoothed(loss: Divergence, floor: float) -> Divergence:
    return lambda model, backup, rng: loss(model.smoothed(floor), backup.smoothed(floor), rng)


def fle(floor: float) -> Divergence:
    """-log f at one draw from the backup (Wu, Uehara and Sun, 2023)."""

    def loss(model: GaussianMixture, backup: GaussianMixture, rng: Generator) -> Tensor:
        level, noise = (
            backup.means.new_tensor(draw((len(backup.means), 1)))
            for draw in (rng.random, rng.standard_normal)
        )
        place = (backup.weights.cumsum(1)[:, :-1] < level).sum(1, keepdim=True)
        return -log_density(model, backup.means.gather(1, place) + backup.stds.gather(1, place) * noise)[:, 0]

    return _smoothed(loss, floor)


def hyvarinen(floor: float) -> Divergence:
    """E (log f)'' + ½ ((log f)')² (Hyvärinen, 2005). It cannot see the weights of far-apart modes."""

    def loss(model: GaussianMixture, backup: GaussianMixture, rng: Generator) -> Tensor:
        def score(points: Tensor) -> Tensor:
            terms, standard = _log_terms(model, points)
            shares, stds = terms.softmax(0), model.stds.T[..., None]
            slope = (shares * standard / stds).sum(0)
            return (shares * (standard.square() - 1) / stds.square()).sum(0) - slope.square() / 2

        return mean_under(backup, score, rng)

    return _smoothed(loss, floor)


def spherical(floor: float) -> Divergence:
    """-E f / ‖f‖₂ (Gneiting and Raftery, 2007)."""
    overlap = gaussian_kernel(floor)
    return lambda model, backup, rng: (
        -expectation(overlap, model, backup) / expectation(overlap, model, model).sqrt()
    )


def tsallis(order: float, floor: float) -> Divergence:
    """(q - 1) ∫f^q - q E f^(q-1) (Dawid and Musio, 2014), over q - 1. Order 2 is Brier's score."""

    def loss(model: GaussianMixture, backup: GaussianMixture, rng: Generator) -> Tensor:
        def power(points: Tensor) -> Tensor:
            return ((order - 1) * log_density(model, points)).exp()

        return mean_under(model, power, rng) - order / (order - 1) * mean_under(backup, power, rng)

    return _smoothed(loss, floor)


def survival(floor: float) -> Divergence:
    """E ∫ᶻ (λψ'(λ) - ψ(λ)) du - ψ'(λ(z)) on the hazard λ = f / (1 - F) (Dawid and Musio, 2014).

    A Gaussian's hazard has no bound, so ψ = λ log λ - (1 + λ) log(1 + λ), which grows slowly.
    """

    def loss(model: GaussianMixture, backup: GaussianMixture, rng: Generator) -> Tensor:
        def log_hazard(points: Tensor) -> Tensor:
            terms, standard = _log_terms(model, points)
            beyond = model.weights.clamp(min=1e-30).log().T[..., None] + log_ndtr(-standard.clamp(max=30))
            return terms.logsumexp(0).maximum(terms.new_tensor(-452.0)) - beyond.logsumexp(0)

        # The nodes follow a Cauchy law around the backup, which reaches every tail.
        angles = math.pi * (_lower_strata(backup.means[:, 0], HAZARD_NODES, rng).T - 0.5)
        angles = torch.cat([angles, -angles], 1)
        spread = backup.variance().sqrt()[:, None]
        points = backup.mean()[:, None] + spread * angles.tan()
        lengths = math.pi * spread / angles.cos().square() / HAZARD_NODES
        exposure = (softplus(log_hazard(points)) * (1 - backup.cdf(points)) * lengths * (angles < 1.5)).sum(1)
        return exposure + mean_under(backup, lambda z: softplus(-log_hazard(z)), rng)

    return _smoothed(loss, floor)


def tvd(floor: float) -> Divergence:
    """½ ∫|f - g| = E (1 - f/g)₊. No Bregman divergence: its best fit is not the backups' mixture."""

    def loss(model: GaussianMixture, backup: GaussianMixture, rng: Generator) -> Tensor:
        return mean_under(
            backup, lambda z: 1 - (log_density(model, z) - log_density(backup, z)).clamp(max=0).exp(), rng
        )

    return _smoothed(loss, floor)
