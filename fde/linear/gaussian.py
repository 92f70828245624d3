"""A Gaussian return whose mean is linear in the features (the paper's C.17.3)."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import optimize

from fde.arrays import Array
from fde.distributions.gaussian_mixture import GaussianMixture
from fde.divergences import Divergence
from fde.errors import FdeError

MOST_ROUNDS, SETTLED = 30, 1e-4


@dataclass
class Design:
    """Whitened features of each row, and of the k actions that the policy may take next."""

    here: Array
    ahead: Array
    """(N, k, features)"""
    chances: Array
    reward: Array
    discount: Array
    weight: Array

    def __getitem__(self, rows: Array) -> "Design":
        return Design(*(part[rows] for part in vars(self).values()))

    @property
    def expected_ahead(self) -> Array:
        return np.einsum("nk,nkf->nf", self.chances, self.ahead)

    def regress(self, targets: Array) -> Array:
        root = np.sqrt(self.weight)
        return np.linalg.lstsq(self.here * root[:, None], (targets.T * root).T)[0]

    def contraction(self) -> Array:
        """The matrix by which one iteration of least squares carries an error on."""
        carried = self.regress(self.discount[:, None] * self.expected_ahead)
        if np.abs(np.linalg.eigvals(carried)).max() >= 1:
            raise FdeError(
                "diverged",
                "The fit diverges: with these features, each backup enlarges the last one's errors. "
                "The policy strays too far from the log for them. Try other features, or the neural model.",
            )
        return carried

    def backups(self, weights: Array, std: float, unit: float) -> GaussianMixture:
        means, chances = torch.tensor(self.ahead @ weights / unit), torch.tensor(self.chances)
        later = GaussianMixture(chances, means, torch.full_like(means, std / unit))
        return later.push_forward(
            torch.tensor(self.reward / unit)[:, None], torch.tensor(self.discount)[:, None]
        )


def _least_squares(design: Design, weights: Array, std: float) -> tuple[Array, float]:
    backups = design.backups(weights, std, 1)
    fitted = design.regress(backups.mean().numpy())
    squares = (backups.mean().numpy() - design.here @ fitted) ** 2 + backups.variance().numpy()
    return fitted, max(
        float(np.sqrt(np.average(squares, weights=design.weight))), 1e-9 * np.abs(fitted).max(), 1e-100
    )


def _iterate(
    design: Design, divergence: Divergence, weights: Array, std: float, known_std: float | None, seed: int
) -> tuple[Array, float]:
    """One iteration (equation 5): the model closest to the backups of the last one."""
    start, unit = _least_squares(design, weights, std)
    unit = known_std or unit
    backups, here = design.backups(weights, std, unit), torch.tensor(design.here)
    shares = torch.tensor(design.weight / design.weight.sum())

    def loss(values: Array) -> tuple[float, Array]:
        free = torch.tensor(values, requires_grad=True)
        means = (here @ free[1:])[:, None]
        model = GaussianMixture(
            torch.ones_like(means), means, (free[0] * (known_std is None)).exp().expand_as(means)
        )
        # The same draws each time, so that the loss is one fixed function.
        total = divergence(model, backups, np.random.default_rng(seed)) @ shares
        return total.item(), torch.autograd.grad(total, free)[0].numpy()

    options = {"gtol": 1e-9, "ftol": 1e-15, "maxiter": 100}
    best = optimize.minimize(loss, np.append(0, start / unit), jac=True, method="L-BFGS-B", options=options).x
    return unit * best[1:], unit * float(np.exp(best[0]))


def fit_split(
    design: Design, divergence: Divergence, parts: list[Array], known_std: float | None
) -> tuple[Array, float]:
    weights, std = np.zeros(design.here.shape[1]), known_std or 0.0
    for seed, rows in enumerate(parts):
        weights, std = _iterate(design[rows], divergence, weights, std, known_std, seed)
    return weights, std


def fit_fixed_point(design: Design, divergence: Divergence, known_std: float | None) -> tuple[Array, float]:
    """Each change is summed over all the iterations that would repeat it, so a few rounds suffice."""
    ahead = np.linalg.inv(np.eye(design.here.shape[1]) - design.contraction())
    memory = 1 / (1 - np.average(design.discount**2, weights=design.weight))
    weights = ahead @ design.regress(design.reward)
    std = known_std or _least_squares(design, weights, 0)[1] * np.sqrt(memory)
    for _ in range(MOST_ROUNDS):
        fitted, fitted_std = _iterate(design, divergence, weights, std, known_std, 0)
        change = ahead @ (fitted - weights)
        weights, last_std = weights + change, std
        std = float(np.sqrt(np.clip(std**2 + memory * (fitted_std**2 - std**2), std**2 / 4, 4 * std**2)))
        if np.linalg.norm(change) + abs(std - last_std) <= SETTLED * std + 1e-7 * np.linalg.norm(weights):
            return weights, std
    raise FdeError(
        "not_converged", "This method finds no fixed point on this log. Use the default one, or split."
    )
