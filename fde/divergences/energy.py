"""The energy distance, 2 E|X - Y|^β - E|X - X'|^β. β = 1 has a written gradient."""

import math
from typing import Any

import torch
from torch import Tensor

from fde.distributions.gaussian_mixture import GaussianMixture
from fde.divergences import Divergence
from fde.divergences.kernels import TINY_VARIANCE, discrepancy, power_kernel

# Elements of one working array, few enough to stay in the processor's cache.
BLOCK_CELLS = 2**15
ROOT_PI = math.sqrt(math.pi)


def energy(beta: float) -> Divergence:
    if beta != 1:
        return discrepancy(power_kernel(beta))
    return lambda model, backup, rng: _Energy.apply(model.weights, model.means, model.stds, backup)  # type: ignore[no-untyped-call]


def cramer() -> Divergence:
    """∫(F - G)², which is half the energy distance."""
    whole = energy(1)
    return lambda model, backup, rng: whole(model, backup, rng) / 2


def _pair_sums(means: Tensor, squares: Tensor, other: GaussianMixture) -> Tensor:
    """For each component, sums over the other's of E|D| and of its slopes in D's mean and variance.

    With t = μ/σ√2: E|N(μ, σ²)| = μ erf t + σ √(2/π) exp(-t²). The batch is the last axis, so that
    every pass runs along long rows.
    """
    weights, centres, stds = (
        part.T.contiguous()[:, None] for part in (other.weights, other.means, other.stds)
    )
    others = stds.square().mul_(2).add_(TINY_VARIANCE)
    sums = means.new_zeros(3, *means.shape)
    size = max(1, BLOCK_CELLS // means.numel()) if means.is_cpu else len(weights)
    for weight, centre, square in zip(
        weights.split(size), centres.split(size), others.split(size), strict=True
    ):
        gap, root = means - centre, (squares + square).sqrt_()
        standard = (gap / root).clamp_(-6, 6)
        sign = standard.erf().mul_(weight)
        bump = standard.mul_(standard).neg_().exp_().mul_(weight / ROOT_PI)
        sums[0] += gap.mul_(sign).addcmul_(bump, root).sum(0)
        sums[1] += sign.sum(0)
        sums[2] += bump.div_(root).sum(0)
    return sums


class _Energy(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, weights: Tensor, means: Tensor, stds: Tensor, backup: GaussianMixture
    ) -> Tensor:
        centres, squares = means.T.contiguous(), stds.T.contiguous().square().mul_(2)
        across, within = (
            _pair_sums(centres, squares, other) for other in (backup, GaussianMixture(weights, means, stds))
        )
        context.save_for_backward(weights, stds, 2 * (across - within).transpose(1, 2))
        return ((2 * across[0] - within[0]) * weights.T).sum(0)

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weights, stds, sums = context.saved_tensors
        by_weight, by_mean, by_variance = sums * slope[:, None]
        return by_weight, weights * by_mean, 2 * weights * stds * by_variance, None
