"""The energy distance, 2 E|X - Y|^β - E|X - X'|^β. β = 1 has a written gradient."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from fde.distributions.gaussian_mixture import GaussianMixture
from fde.divergences import Divergence
from fde.divergences.kernels import TINY_VARIANCE, discrepancy, power_kernel

# Elements of one working array, few enough to stay in the processor's cache.
BLOCK_CELLS = 2**15
# From here on, a fit spends longer on pairs of components than compiling takes.
COMPILED_COMPONENTS = 64
ROOT_PI = math.sqrt(math.pi)
# Abramowitz and Stegun, 7.1.26. Its error, 1.5e-7, is that of single precision.
ERF_SCALE, ERF_SERIES = 0.3275911, (1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592)


def energy(beta: float) -> Divergence:
    if beta != 1:
        return discrepancy(power_kernel(beta))
    return lambda model, backup, rng: _Energy.apply(model.weights, model.means, model.stds, backup)  # type: ignore[no-untyped-call]


def cramer() -> Divergence:
    """∫(F - G)², which is half the energy distance."""
    whole = energy(1)
    return lambda model, backup, rng: whole(model, backup, rng) / 2


def _weighted_erf(size: Tensor, weights: Tensor, bell: Tensor) -> Tensor:
    """Fused, a series that reuses `bell`, the weights times exp(-t²), beats the library's function."""
    if not torch.compiler.is_compiling():
        return size.erf().mul_(weights)
    fraction = 1 / (1 + ERF_SCALE * size)
    series = ERF_SERIES[0] * fraction
    for coefficient in ERF_SERIES[1:]:
        series = (series + coefficient) * fraction
    return weights - series * bell


def _block_sums(means: Tensor, squares: Tensor, weights: Tensor, centres: Tensor, others: Tensor) -> Tensor:
    """With t = μ/σ√2: E|N(μ, σ²)| = μ erf t + σ √(2/π) exp(-t²). The batch is the last axis."""
    gap, square = means[:, None] - centres, squares[:, None] + others
    inverse = square.rsqrt()
    size = (gap * inverse).abs_().clamp_(max=6)
    bell = size.square().neg_().exp_().mul_(weights)
    sign, bump = _weighted_erf(size, weights, bell).copysign_(gap), inverse.mul_(bell)
    distance = gap.mul_(sign).addcmul_(bump, square, value=1 / ROOT_PI)
    return torch.stack([distance.sum(1), sign.sum(1), bump.sum(1) / ROOT_PI])


@functools.cache
def _compiled(device: torch.device) -> Callable[..., Tensor] | None:
    """None on a machine that cannot compile, such as one without a C++ compiler."""
    options: Any = {"compile_threads": 1, "cpp.enable_floating_point_contract_flag": "fast"}
    function = torch.compile(_block_sums, dynamic=True, fullgraph=True, options=options)
    try:
        function(*(torch.ones(COMPILED_COMPONENTS, 32, device=device) for _ in range(5)))
    except torch._dynamo.exc.BackendCompilerFailed:
        return None
    return function


def _pair_sums(means: Tensor, squares: Tensor, other: GaussianMixture) -> Tensor:
    """For each component, sums over the other's of E|D| and of its slopes in D's mean and variance."""
    weights, centres, stds = (part.detach().T.contiguous() for part in vars(other).values())
    theirs = weights, centres, stds.square().mul_(2).add_(TINY_VARIANCE)
    is_heavy = len(means) >= COMPILED_COMPONENTS and means.dtype == torch.float32
    if is_heavy and (fused := _compiled(means.device)):
        return fused(means, squares, *theirs)
    size = max(1, BLOCK_CELLS // weights.numel()) if means.is_cpu else len(means)
    return torch.cat(
        [_block_sums(*own, *theirs) for own in zip(means.split(size), squares.split(size), strict=True)], 1
    )


class _Energy(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, weights: Tensor, means: Tensor, stds: Tensor, backup: GaussianMixture
    ) -> Tensor:
        centres, squares = means.detach().T.contiguous(), stds.square().mul_(2).T.contiguous()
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
