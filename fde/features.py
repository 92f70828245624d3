"""Turns states and continuous actions into numbers near 1, as models need them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fde.arrays import Array, blocks
from fde.errors import FdeError
from fde.specs.dataset import Column

MOST_LABELS = 1_000
# Beyond this many spreads from the centre, values grow only logarithmically.
SOFT_LIMIT = 8


@dataclass
class Scaler:
    """Labels become indicator columns, and a column with blanks gets a flag for them."""

    centre: Array
    spread: Array
    labels: Array
    """How many each column has, or zero."""
    has_blanks: Array

    @classmethod
    def fit(cls, columns: list[Column], sample: Array) -> Self:
        for column in columns:
            if len(column.labels or []) > MOST_LABELS:
                raise FdeError(
                    "invalid_job",
                    f"{column.name!r} has over {MOST_LABELS:,} labels, too many to learn from. If it "
                    "only identifies rows, take it out of the state.",
                )
        values = sample.astype(float)
        lows, highs = (np.array([getattr(column, end) or 0 for column in columns]) for end in ("low", "high"))
        values[0, np.isnan(values).all(0)] = 0
        low, high = (np.nanquantile if np.isnan(values).any() else np.quantile)(values, [0.01, 0.99], axis=0)
        # Outliers must not squeeze the ordinary values together, unless they are all that varies.
        values = np.where(high > low, values.clip(low, high), values)
        spread = np.nanstd(values, 0)
        spread = np.where(spread > 1e-12 * np.abs(high), spread, np.where(highs > lows, highs - lows, 1))
        return cls(
            np.nanmean(values, 0),
            spread,
            np.array([len(column.labels or []) for column in columns]),
            np.array([column.missing > 0 for column in columns]),
        )

    @property
    def width(self) -> int:
        return int(np.maximum(self.labels, 1).sum() + self.has_blanks.sum())

    def __call__(self, values: Array) -> Array:
        """In float32, and with outliers drawn in."""
        features = np.empty((len(values), self.width), np.float32)
        for rows in blocks(len(values), self.width, cells=2**18):
            scaled = self.exactly(values[rows])
            if (far := np.abs(scaled) > SOFT_LIMIT).any():
                scaled[far] = np.sign(scaled[far]) * (SOFT_LIMIT + np.log1p(np.abs(scaled[far]) - SOFT_LIMIT))
            features[rows] = scaled
        return features

    def exactly(self, values: Array) -> Array:
        numeric = self.labels == 0
        scaled = ((values if numeric.all() else values[:, numeric]) - self.centre[numeric]) / self.spread[
            numeric
        ]
        indicators = [
            values[:, [place]] == np.arange(self.labels[place]) for place in np.flatnonzero(self.labels)
        ]
        if not (indicators or self.has_blanks.any()):
            return scaled
        return np.hstack([np.nan_to_num(scaled), *indicators, np.isnan(values[:, self.has_blanks])])
