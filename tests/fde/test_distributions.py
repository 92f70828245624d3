import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from fde.distributions.atoms import Atoms
from fde.distributions.gaussian_mixture import GaussianMixture

seeds = st.integers(0, 10**6)


def tensor(*values):
    return torch.tensor(values, dtype=torch.float64)


def random_mixture(seed, components=4):
    rng = np.random.default_rng(seed)
    parts = (
        rng.dirichlet(np.ones(components)),
        rng.normal(0, 5, components),
        np.exp(rng.normal(-0.5, 1, components)),
    )
    return GaussianMixture(*(torch.tensor(part)[None] for part in parts))


def test_one_gaussian_has_its_closed_forms():
    law, z = GaussianMixture(tensor([1.0]), tensor([3.0]), tensor([2.0])), stats.norm.ppf(0.05)
    assert law.quantile(tensor(0.05)).item() == pytest.approx(3 + 2 * z)
    assert law.cvar(tensor(0.05)).item() == pytest.approx(3 - 2 * stats.norm.pdf(z) / 0.05)
    assert law.cvar(tensor(0.05), upper=True).item() == pytest.approx(3 + 2 * stats.norm.pdf(z) / 0.05)


@given(seeds)
def test_quantiles_invert_the_cdf(seed):
    law, levels = random_mixture(seed), tensor(1e-6, 0.01, 0.3, 0.5, 0.9, 1 - 1e-6)
    assert law.cdf(law.quantile(levels))[0] == pytest.approx(levels, rel=1e-5)


@given(seeds, st.floats(0.01, 1))
def test_cvar_is_the_mean_of_the_tail(seed, share):
    law = random_mixture(seed)
    edge = law.quantile(tensor(min(share, 1 - 1e-12))).item()
    moment = sum(
        weight
        * integrate.quad(
            lambda z, m=mean, s=std: z * stats.norm.pdf(z, m, s),
            mean - 9 * std,
            np.clip(edge, mean - 9 * std, mean + 9 * std),
        )[0]
        for weight, mean, std in zip(*(part[0].tolist() for part in vars(law).values()), strict=True)
    )
    assert law.cvar(tensor(share)).item() == pytest.approx(moment / share, abs=1e-5)


@pytest.mark.parametrize(
    "family", [Atoms, lambda weights, means: GaussianMixture(weights, means, torch.zeros_like(means))]
)
def test_atoms_are_split_exactly(family):
    law = family(tensor([0.7, 0.1, 0.2]), tensor([10.0, -5.0, 0.0]))
    assert law.quantile(tensor(0.05, 0.1, 0.11, 0.3, 0.31))[0].tolist() == [-5, -5, 0, 0, 10]
    assert law.cdf(tensor(-6, -5, 0, 9))[0] == pytest.approx([0, 0.1, 0.3, 0.3])
    assert law.cvar(tensor(0.05, 0.2, 0.5, 1))[0] == pytest.approx([-5, -2.5, 3, 6.5])
    assert law.cvar(tensor(0.8), upper=True).item() == pytest.approx(7 / 0.8)


@given(seeds)
def test_push_forward_and_mixture_keep_their_moments(seed):
    law = random_mixture(seed)
    moved = law.push_forward(tensor(2.0), tensor(0.5))
    both = GaussianMixture(
        *(torch.stack(pair, 1) for pair in zip(vars(law).values(), vars(moved).values(), strict=True))
    )
    assert moved.mean() == pytest.approx(2 + law.mean() / 2)
    assert moved.variance() == pytest.approx(law.variance() / 4)
    assert both.mix(tensor(0.25, 0.75)).mean() == pytest.approx(0.25 * law.mean() + 0.75 * moved.mean())


def test_rounding_to_known_atoms_keeps_the_mean():
    law = GaussianMixture(tensor([0.3, 0.7]), tensor([0.1, 1.9]), tensor([0.3, 0.3]))
    atoms = Atoms.matching(law, tensor(0, 1, 2))
    assert atoms.mean() == pytest.approx(law.mean(), abs=1e-5)
    assert atoms.weights[0] == pytest.approx([0.27, 0.09, 0.64], abs=0.02)
