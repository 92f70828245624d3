"""Closed forms against numerical integration, and the property that makes a method valid."""

import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import integrate, optimize, special, stats

from fde import methods
from fde.distributions.atoms import Atoms
from fde.distributions.gaussian_mixture import GaussianMixture
from fde.divergences import kernels
from fde.specs.job import Method
from tests.fde.test_distributions import random_mixture, tensor
from tests.service import slow

GRID = np.linspace(-60, 60, 60_001)
RNG = np.random.default_rng(0)


def loss_of(name, dimensions=1, **parameters):
    return methods.divergence(methods.find_method(name).settle(Method(name=name, **parameters)), dimensions)


def matern(nu):
    def kernel(x):
        scaled = np.sqrt(2 * nu) * abs(x) / 1.5 + 1e-12
        return 2 ** (1 - nu) / special.gamma(nu) * scaled**nu * special.kv(nu, scaled)

    return kernel


@pytest.mark.parametrize(
    ("closed", "kernel"),
    [
        (kernels.power_kernel(0.5), lambda x: -(abs(x) ** 0.5)),
        (kernels.power_kernel(1), lambda x: -abs(x)),
        (kernels.power_kernel(1.7), lambda x: -(abs(x) ** 1.7)),
        (kernels.power_kernel(0), lambda x: -np.log(abs(x))),
        (kernels.gaussian_kernel(0.5), lambda x: np.exp(-(x**2)) / np.sqrt(np.pi)),
        (kernels.laplace_kernel(0.01), lambda x: np.exp(-abs(x) / 0.01)),
        (kernels.laplace_kernel(2), lambda x: np.exp(-abs(x) / 2)),
        *((kernels.matern_kernel(nu, 1.5), matern(nu)) for nu in (0.5, 1.5, 4)),
    ],
)
@pytest.mark.parametrize(("mean", "std"), [(0, 1), (0.3, 0.2), (-2, 1.5), (5, 30), (40, 1)])
def test_a_kernels_expectation(closed, kernel, mean, std):
    edges = np.unique(np.clip([-np.inf, -1, 0, 1, np.inf], mean - 9 * std, mean + 9 * std))
    parts = [
        integrate.quad(lambda x: kernel(x) * stats.norm.pdf(x, mean, std), *pair, limit=200)[0]
        for pair in pairwise(edges)
    ]
    assert closed(tensor([[mean]]), tensor([[std**2]])).item() == pytest.approx(
        sum(parts), rel=2e-3, abs=2e-4
    )


@pytest.mark.parametrize("dimensions", [2, 3, 5])
def test_coulomb_over_all_directions_is_the_coulomb_kernel(dimensions):
    # The cosine between a fixed vector and a random direction.
    cosines = tensor(
        *(2 * stats.beta.ppf((np.arange(20_000) + 0.5) / 20_000, *[(dimensions - 1) / 2] * 2) - 1)
    )
    near, far = (
        kernels.power_kernel(2 - dimensions)(distance * cosines, tensor(0.04)).mean() for distance in (2, 4)
    )
    assert (near - far if dimensions == 2 else near / far) == pytest.approx(
        np.log(2) if dimensions == 2 else 2 ** (dimensions - 2), rel=0.02
    )


def hazard_score(f, g, big_f, big_g, step):
    hazard = f / np.maximum(1 - big_f, 1e-14)
    return ((1 - big_g) * np.log1p(hazard) + g * np.log1p(1 / np.maximum(hazard, 1e-300)))[
        big_g < 1 - 1e-9
    ].sum() * step


def hyvarinen_score(f, g, big_f, big_g, step):
    slope = np.gradient(np.log(f + 1e-300), step)
    return (g * (np.gradient(slope, step) + slope**2 / 2))[g > 1e-12].sum() * step


# Each takes both densities and both CDFs on the grid, smoothed by the width beside it.
INTEGRALS = {
    "energy": (0, lambda f, g, big_f, big_g, step: 2 * ((big_f - big_g) ** 2).sum() * step),
    "cramer": (0, lambda f, g, big_f, big_g, step: ((big_f - big_g) ** 2).sum() * step),
    "pdf_l2": ("floor", lambda f, g, big_f, big_g, step: ((f - g) ** 2).sum() * step),
    "brier": ("floor", lambda f, g, big_f, big_g, step: (f**2 - 2 * f * g).sum() * step),
    "rbf": ("bandwidth", lambda f, g, big_f, big_g, step: ((f - g) ** 2).sum() * step),
    "rbf_transformed": (
        "bandwidth",
        lambda f, g, big_f, big_g, step: ((f - g) ** 2 * (1 + GRID**2 / 2)).sum() * step,
    ),
    "spherical": (
        "floor",
        lambda f, g, big_f, big_g, step: -(f * g).sum() * step / np.sqrt((f**2).sum() * step),
    ),
    "kl": ("floor", lambda f, g, big_f, big_g, step: -(g * np.log(f + 1e-300)).sum() * step),
    "fle": ("floor", lambda f, g, big_f, big_g, step: -(g * np.log(f + 1e-300)).sum() * step),
    "tsallis": ("floor", lambda f, g, big_f, big_g, step: (f**1.5 - 3 * f**0.5 * g).sum() * step),
    "tvd": ("floor", lambda f, g, big_f, big_g, step: np.abs(f - g).sum() * step / 2),
    "survival": ("floor", hazard_score),
    "hyvarinen": ("floor", hyvarinen_score),
}


def mixture(weights, means, stds):
    return GaussianMixture(tensor(weights), tensor(means), tensor(stds))


def repeated(law, count):
    return law.map(lambda part: part.repeat(count, 1))


@pytest.mark.parametrize("name", INTEGRALS)
def test_a_divergence_is_its_integral(name):
    width, integral = INTEGRALS[name]
    width = width and methods.find_method(name).parameters[width].default
    backup, loss = mixture([0.3, 0.7], [-1, 1], [0.5, 0.8]), loss_of(name)

    def both_ways(model):
        curves = [law.smoothed(width).cdf(torch.tensor(GRID))[0].numpy() for law in (model, backup)]
        densities = [
            sum(
                w * stats.norm.pdf(GRID, m, np.hypot(s, width))
                for w, m, s in zip(*(p[0].tolist() for p in vars(law).values()), strict=True)
            )
            for law in (model, backup)
        ]
        return loss(repeated(model, 20_000), repeated(backup, 20_000), RNG).mean().item(), integral(
            *densities, *curves, GRID[1] - GRID[0]
        )

    # Terms without the model are left out, so differences are compared.
    computed, integrated = np.subtract(both_ways(mixture([0.6, 0.4], [-2, 0.5], [1, 1.5])), both_ways(backup))
    assert computed == pytest.approx(integrated, rel=0.04 if name == "fle" else 0.015)


def best_fit(name):
    """The best two Gaussians for backups that are at -1 seven times in ten, and else at 1.5."""
    loss, count = loss_of(name, dimensions=2), 3_000
    backups = GaussianMixture(
        torch.ones(count, 1).double(),
        tensor(*[[-1.0]] * 2_100, *[[1.5]] * 900),
        torch.full((count, 1), 0.7).double(),
    )

    def total(values):
        free = torch.tensor(values, requires_grad=True)
        model = GaussianMixture(torch.stack([free[0], 1 - free[0]]), free[1:3], free[3:])[None]
        value = loss(repeated(model, count), backups, np.random.default_rng(0)).mean()
        return value.item(), torch.autograd.grad(value, free)[0].numpy()

    bounds = [(0.001, 0.999), (-3, 3), (-3, 3), (0.1, 3), (0.1, 3)]
    return optimize.minimize(
        total, [0.5, -0.7, 1.0, 1, 1], jac=True, bounds=bounds, options={"ftol": 1e-11, "gtol": 1e-6}
    ).x


@pytest.mark.parametrize("name", [info.name for info in methods.BUILT_IN if info.principled])
def test_the_best_fit_to_several_backups_is_their_mixture(name):
    assert best_fit(name) == pytest.approx([0.7, -1, 1.5, 0.7, 0.7], abs=0.04)


def test_total_variation_keeps_only_the_commonest_backup():
    weight, *means = best_fit("tvd")[:3]
    assert weight * means[0] + (1 - weight) * means[1] == pytest.approx(-1, abs=0.05)


@pytest.mark.parametrize("name", ["energy", "kl"])
def test_a_written_gradient_is_the_losss_slope(name):
    model, backup = random_mixture(1).map(lambda part: part.requires_grad_()), random_mixture(2, components=7)
    backup.stds[0, :2] = 0

    def loss(*parts):
        return loss_of(name)(GaussianMixture(*parts), backup, np.random.default_rng(0))

    assert torch.autograd.gradcheck(loss, tuple(vars(model).values()))


def test_quantile_regression_is_least_at_the_quantiles():
    backup, even = Atoms(torch.full((1, 400), 1 / 400), torch.arange(400.0)[None]), torch.full((1, 4), 0.25)
    values = torch.tensor([[49.5, 149.5, 249.5, 349.5]], requires_grad=True)
    (slopes,) = torch.autograd.grad(loss_of("qr")(Atoms(even, values), backup, RNG).sum(), values)
    assert slopes[0] == pytest.approx([0] * 4, abs=1e-6)


@pytest.mark.parametrize("compiler", [pytest.param(None, marks=slow), "no-such-compiler"])
def test_the_energy_of_many_components_is_right_with_or_without_a_compiler(compiler, tmp_path):
    script = """if True:
        import torch
        from fde.distributions.gaussian_mixture import GaussianMixture
        from fde.divergences.energy import energy

        model, backup = torch.rand(2, 3, 8, 70, generator=torch.Generator().manual_seed(0)).double()
        found = []
        for precision in (torch.float32, torch.float64):
            parts = model.to(precision).requires_grad_()
            loss = energy(1)(GaussianMixture(*parts), GaussianMixture(*backup.to(precision)), None)
            found.append((loss.double(), torch.autograd.grad(loss.sum(), parts)[0].double()))
        torch.testing.assert_close(*found, rtol=1e-4, atol=1e-3)
    """
    settings = {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)} | ({"CXX": compiler} if compiler else {})
    assert subprocess.run([sys.executable, "-c", script], env=os.environ | settings).returncode == 0
