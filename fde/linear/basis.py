"""The features of a state and an action, and how far the log pins down their weights."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from math import comb
from typing import Self

import numpy as np

from fde import limits
from fde.archive import nest, unnest
from fde.arrays import Array
from fde.errors import FdeError
from fde.features import Scaler
from fde.logs.transitions import Transitions
from fde.specs.job import Model

# Directions in which the features vary less than this share of the most are collinear on the log.
RANK_TOLERANCE = 1e-6
OUTSIDE_TOLERANCE, LEVERAGE_MARGIN = 1e-3, 25


@dataclass
class Basis:
    """With discrete actions, each action has its own copy of the state's features."""

    model: Model
    scaler: Scaler
    actions: int
    """How many discrete actions there are, or zero."""

    @classmethod
    def fit(cls, model: Model, log: Transitions) -> Self:
        summary, rows = log.summary, log.sample_rows(16_384)
        columns, sample = summary.state_space.columns, log.observations[rows]
        if not log.is_discrete:
            columns, sample = columns + summary.action_space.columns, np.hstack([sample, log.actions[rows]])
        scaler = Scaler.fit(columns, sample)
        if model.features in ("quadratic_form", "simplex"):
            scaler.centre[:] = 0
        if model.features == "simplex":
            scaler.spread[:] = 1
        basis = cls(model, scaler, len(summary.action_space.labels))
        terms = sum(comb(scaler.width + degree - 1, degree) for degree in basis.degrees)
        limits.require_within(terms * max(basis.actions, 1), limits.LINEAR_FEATURES, "linear features")
        limits.require_within(
            terms * max(basis.actions, 1) * len(log), limits.LINEAR_CELLS, "rows times features"
        )
        return basis

    @property
    def degrees(self) -> range:
        fixed = {"affine": range(2), "quadratic_form": range(2, 3), "simplex": range(1, 2)}
        return fixed.get(self.model.features or "", range((self.model.degree or 0) + 1))

    def __call__(self, states: Array, actions: Array) -> Array:
        """A discrete action that the log lacks gets no features."""
        values = self.scaler.exactly(states if self.actions else np.hstack([states, actions]))
        if self.model.features == "simplex":
            values = values if self.actions else values[:, :0]
            if (values < 0).any() or (np.abs(values.sum(1) - 1) > 1e-4).any():
                raise FdeError(
                    "invalid_value",
                    "simplex features need discrete actions, and state columns that are at least 0 and "
                    "sum to 1.",
                )
        places = range(values.shape[1])
        terms = np.column_stack(
            [
                values[:, term].prod(1)
                for degree in self.degrees
                for term in combinations_with_replacement(places, degree)
            ]
        )
        if not self.actions:
            return terms
        return ((actions[:, None] == np.arange(self.actions))[:, :, None] * terms[:, None]).reshape(
            len(terms), -1
        )

    def store(self) -> dict[str, Array]:
        return nest("scaler", vars(self.scaler)) | {"actions": np.array(self.actions)}

    @classmethod
    def restore(cls, stored: dict[str, Array], model: Model) -> Self:
        return cls(model, Scaler(**unnest("scaler", stored)), int(stored["actions"]))


@dataclass
class Span:
    """The directions in which the log's features vary."""

    directions: Array
    spreads: Array
    most_leverage: Array

    @classmethod
    def of(cls, features: Array, weight: Array) -> Self:
        variances, directions = np.linalg.eigh((features.T * weight) @ features / weight.sum())
        kept = variances > RANK_TOLERANCE**2 * variances.max()
        span = cls(directions[:, kept], np.sqrt(variances[kept]), np.zeros(()))
        span.most_leverage = np.square(span.whiten(features)).sum(1).max()
        return span

    def whiten(self, features: Array) -> Array:
        return features @ (self.directions / self.spreads)

    def holds(self, features: Array) -> Array:
        length, inside = np.square(features).sum(-1), np.square(features @ self.directions).sum(-1)
        is_near = np.square(self.whiten(features)).sum(-1) <= LEVERAGE_MARGIN * self.most_leverage
        return is_near & (length - inside <= OUTSIDE_TOLERANCE**2 * length)
