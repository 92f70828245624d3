"""How one-step errors add up along the policy's path, to first order, and how much of that is chance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fde.arrays import Array

DIRECTIONS, RIDGE, CHANCE_MARGIN = 12, 0.02, 1.5


@dataclass
class Influence:
    """`error` and `noise` are root mean squares over some pairs, for each reward column."""

    error: Array
    noise: Array
    slopes: Array
    """(features, columns): the error at any pair, from its features."""

    def beyond_chance(self) -> Array:
        """The slopes, shrunk toward zero by as much as chance could explain (James and Stein)."""
        return self.slopes * (1 - CHANCE_MARGIN * (self.noise / self.error.clip(1e-30)) ** 2).clip(0)

    @classmethod
    def of(cls, here: Array, ahead: Array, weights: Array, errors: Array, places: Array) -> Self:
        """Weighted LSTD of the errors, in the features' leading directions, with a sandwich variance.

        `here` and `places` are features whose last column is 1. `ahead` are the next step's, discounted.
        """
        weights = weights / weights.sum()
        centre = weights @ here
        variances, axes = np.linalg.eigh((here - centre).T * weights @ (here - centre))
        kept = np.flatnonzero(variances > 1e-9 * max(variances[-1], 1e-3))[-DIRECTIONS:]
        axes, constant = axes[:, kept] / np.sqrt(variances[kept]), np.eye(len(centre))[:, -1:]
        basis = np.hstack([axes - constant * (centre @ axes), constant])
        weighted = (here @ basis).T * weights
        system = weighted @ ((here - ahead) @ basis) + np.diag([RIDGE] * len(kept) + [1e-9])
        solving = basis @ np.linalg.pinv(system)
        squares = (places @ solving).T @ (places @ solving) / max(len(places), 1)
        totals, leverage = weighted @ errors, (squares @ weighted * weighted).sum(0)
        error, noise = (squares @ totals * totals).sum(0), leverage @ errors**2
        return cls(np.sqrt(error.clip(0)), np.sqrt(noise.clip(0)), solving @ totals)
