"""Squared maximum mean discrepancies. A method of this kind is just its K(μ, σ²) = E k(N(μ, σ²))."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from scipy import special
from torch import Tensor
from torch.special import log_ndtr

from fde.distributions.gaussian_mixture import GaussianMixture, normal_density
from fde.divergences import Divergence

Kernel = Callable[[Tensor, Tensor], Tensor]
TINY_VARIANCE = 1e-12
TABLE_POINTS = 4_096
MATERN_STEP = 0.8


def expectation(kernel: Kernel, left: GaussianMixture, right: GaussianMixture) -> Tensor:
    """E k(X - Y) = Σ wᵢ w'ⱼ K(μᵢ - μ'ⱼ, σᵢ² + σ'ⱼ²)."""
    gaps = left.means[:, :, None] - right.means[:, None]
    variances = left.stds.square()[:, :, None] + right.stds.square()[:, None] + TINY_VARIANCE
    return ((kernel(gaps, variances) * right.weights[:, None]).sum(2) * left.weights).sum(1)


def discrepancy(kernel: Kernel) -> Divergence:
    def loss(model: GaussianMixture, backup: GaussianMixture, rng: Generator) -> Tensor:
        return expectation(kernel, model, model) - 2 * expectation(kernel, model, backup)

    return loss


def gaussian_kernel(bandwidth: float) -> Kernel:
    """The N(0, σ² + 2h²) density at μ: the inner product of two densities smoothed by N(0, h²)."""

    def kernel(gap: Tensor, variance: Tensor) -> Tensor:
        inverse = (variance + 2 * bandwidth**2).rsqrt()
        return normal_density(gap * inverse) * inverse

    return kernel


def power_kernel(power: float) -> Kernel:
    """K for the kernel whose spectrum is |ω|^(-1 - power), which is -|x|^power between 0 and 2.

    K ∝ σ^power · ₁F₁(-power/2; ½; -μ²/2σ²) is r^power, with r² = μ² + σ², times a smooth function of
    μ²/r². That function is tabulated. Power 0 is the limit, -log|x|.
    """
    exponent = power or 1e-5
    shares = np.linspace(0, 1 - 1e-9, TABLE_POINTS + 1)
    shape = (2 * (1 - shares)) ** (exponent / 2) * special.hyp1f1(
        -exponent / 2, 0.5, -shares / (1 - shares) / 2
    )
    if power >= 0:
        shape *= -special.gamma((exponent + 1) / 2) / math.sqrt(math.pi)
    table = torch.tensor(shape if power else (shape + 1) / exponent)

    def kernel(gap: Tensor, variance: Tensor) -> Tensor:
        squared = gap.square() + variance
        place = gap.square() / squared * TABLE_POINTS
        below, values = place.detach().long().clamp(0, TABLE_POINTS - 1), table.to(gap)
        smooth = torch.lerp(values[below], values[below + 1], place - below)
        return squared ** (power / 2) * smooth if power else smooth - squared.log() / 2

    return kernel


def laplace_kernel(bandwidth: float) -> Kernel:
    """k = exp(-|x|/h). The exponents are added to log Φ, since apart they overflow."""

    def kernel(gap: Tensor, variance: Tensor) -> Tensor:
        # The two large terms cancel, which float32 cannot follow.
        mean, std = gap.double() / bandwidth, variance.double().sqrt() / bandwidth
        sides = (torch.exp(std.square() / 2 - side + log_ndtr(side / std - std)) for side in (mean, -mean))
        return torch.add(*sides).to(gap.dtype)

    return kernel


def matern_kernel(nu: float, bandwidth: float) -> Kernel:
    """k = E exp(-x²/2h²s) over s ~ Gamma(ν, rate ν), by the trapezoid rule in log s."""
    low, high = special.gammaincinv(nu, [1e-4, 1 - 1e-5]) / nu
    squares = np.geomspace(low, high, max(12, math.ceil(math.log(high / low) / MATERN_STEP)))
    masses = special.softmax(nu * (np.log(squares) - squares))
    nodes = torch.tensor(np.array([bandwidth**2 * squares, masses]))

    def kernel(gap: Tensor, variance: Tensor) -> Tensor:
        widths, weights = nodes.to(gap)
        inverse = (variance + widths[:, None, None, None]).rsqrt()
        return torch.tensordot(
            weights * (2 * math.pi * widths).sqrt(), normal_density(gap * inverse) * inverse, 1
        )

    return kernel


def rbf(bandwidth: float) -> Divergence:
    return discrepancy(gaussian_kernel(bandwidth))


def pdf_l2(floor: float) -> Divergence:
    """∫(f - g)², which is also Brier's score for densities."""
    return rbf(floor)


def laplace(bandwidth: float) -> Divergence:
    return discrepancy(laplace_kernel(bandwidth))


def matern(nu: float, bandwidth: float) -> Divergence:
    return discrepancy(matern_kernel(nu, bandwidth))


def coulomb(floor: float, dimensions: int) -> Divergence:
    """Over random directions, this averages to k = -log‖x‖ in two dimensions and ‖x‖^(2-d) in more."""
    kernel = power_kernel(2 - dimensions)
    return discrepancy(lambda gap, variance: kernel(gap, variance + 2 * floor**2))


def rbf_transformed(bandwidth: float, growth: float) -> Divergence:
    """∫(f - g)² (1 + growth · z²) dz between densities smoothed by N(0, h²) (the paper's A.2)."""

    def product(left: GaussianMixture, right: GaussianMixture) -> Tensor:
        first, second = left.smoothed(bandwidth)[:, :, None], right.smoothed(bandwidth)[:, None]
        a, b = first.stds.square(), second.stds.square()
        # Two Gaussian densities multiply to a third, whose second moment gives the weight.
        moment = ((first.means * b + second.means * a) / (a + b)).square() + a * b / (a + b)
        overlap = gaussian_kernel(0)(first.means - second.means, a + b)
        return (first.weights * second.weights * overlap * (1 + growth * moment)).sum((1, 2))

    return lambda model, backup, rng: product(model, model) - 2 * product(model, backup)
