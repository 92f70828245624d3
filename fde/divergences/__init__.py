"""Losses between a model's distributions and their backups. `fde.methods` lists them by name."""

from typing import Any, Protocol

from numpy.random import Generator
from torch import Tensor


class Divergence(Protocol):
    def __call__(self, model: Any, backup: Any, rng: Generator) -> Tensor:
        """One loss for each of n rows, to be minimised. Terms without the model may be left out.

        Both are `GaussianMixture`s (or `Atoms`, for quantile methods) with fields of the shape
        (n, components), in units of the return's typical spread. Only `model` carries gradients.
        A backup's component may have no spread at all. Draw any randomness from `rng`.
        """
