"""The Bayesian bootstrap (Rubin, 1981): each independent unit gets a random weight.

No weight is zero, so every replicate keeps the log's support. The weights follow from the seed and the
units alone, so jobs that share a log and a seed share their resamples.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from fde.arrays import Array
from fde.errors import FdeError
from fde.logs.mapping import find_column
from fde.logs.transitions import Transitions
from fde.specs.job import Blocks, JobSettings

FEWEST_UNITS = 5


@dataclass
class Resampling:
    unit: Array
    count: int
    seed: int

    @classmethod
    def of(cls, log: Transitions, settings: JobSettings) -> Self:
        by = settings.resample_by
        if isinstance(by, str) and not (by in ("episode", "episodes") and log.episode is not None):
            available = [name for name in log.extras.collect_schema() if name != log.ROW_NUMBER]
            column = log.extras.collect()[find_column(by, available, "resample_by")]
            if column.has_nulls() or column.dtype.is_nested():
                raise FdeError("invalid_job", f"resample_by needs one value of {by!r} in every row.")
            unit = column.rank("dense").to_numpy().astype(np.int64) - 1
        elif isinstance(by, Blocks) or log.episode is None:
            unit = np.arange(len(log)) // (
                by.blocks if isinstance(by, Blocks) else math.ceil(len(log) ** (1 / 3))
            )
        else:
            unit = log.episode
        if (count := int(unit.max()) + 1) < FEWEST_UNITS:
            raise FdeError(
                "invalid_job",
                f"Replicates need {FEWEST_UNITS} independent units, and the log has {count}. "
                'Set resample_by to a column, or to blocks of rows such as {"blocks": 50}.',
            )
        return cls(unit, count, settings.seed)

    def of_units(self, replicate: int) -> Array:
        weights = np.random.default_rng([self.seed, replicate]).exponential(size=self.count)
        return weights / weights.mean()

    def of_rows(self, replicate: int) -> Array:
        return self.of_units(replicate)[self.unit]
