"""Reads states and next states, and holds each observation once."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fde import limits
from fde.arrays import Array, blocks
from fde.errors import FdeError
from fde.logs.cells import Cells
from fde.logs.mapping import Mapping
from fde.logs.spaces import join, read_block
from fde.specs.dataset import Column

SAMPLE_ROWS, MOST_COUNTED_COLUMNS = 50_000, 256
BLANK_REMEDY = (
    'Fill it in, or set missing_state to "carry_forward" (the last value measured) or "keep" '
    "(a value of its own)."
)


@dataclass
class States:
    columns: list[Column]
    current: Array
    following: Array | None
    sources: list[list[str]]
    """For each column of the arrays, the file's state and next-state columns that gave it."""

    def chained(self) -> Array | None:
        """Marks rows whose logged next state is the next row's state."""
        if self.following is None:
            return None
        chained = np.zeros(len(self.current), bool)
        for rows in blocks(len(chained) - 1, len(self.columns)):
            logged, next_row = self.following[rows], self.current[1:][rows]
            chained[rows] = ((logged == next_row) | (np.isnan(logged) & np.isnan(next_row))).all(1)
        return chained

    def lacks_next(self, last: Array) -> Array:
        """Marks those of the `last` rows of episodes whose next state is not in the file."""
        lacking = last.copy()
        if self.following is not None:
            lacking[last] = np.isnan(self.following[last]).all(1)
        return lacking

    def refuse_blanks(self, cells: Cells, needs_no_next: Array) -> None:
        for side, values in enumerate([self.current, self.following]):
            if values is not None and np.isnan(values.min()):
                blank = np.isnan(values) & (~needs_no_next[:, None] if side else True)
                place = int(blank.any(0).argmax())
                cells.refuse_blanks(self.sources[place][side], blank[:, place], BLANK_REMEDY)

    def carry_forward(self, step: Array) -> int:
        """Fills blanks from earlier in their episode, and returns how many it filled."""
        rows, filled = np.arange(len(step)), 0
        self.current = self.current.copy()
        for values in self.current.T:
            blank = np.isnan(values)
            values[:] = values[np.maximum.accumulate(np.where(blank & (step > 0), 0, rows))]
            filled += int(blank.sum() - np.isnan(values).sum())
        if self.following is not None:
            self.following = np.where(np.isnan(self.following), self.current, self.following)
        return filled


def read_states(cells: Cells, mapping: Mapping, categorical: set[str]) -> States:
    sides = [mapping[part] for part in ("state", "next_state") if part in mapping]
    if len(sides[0]) != len(sides[-1]):
        raise FdeError(
            "wrong_shape",
            f"columns.state has {len(sides[0])} columns and columns.next_state {len(sides[-1])}. "
            "They must pair up.",
        )
    twins = [list(names) for names in zip(*sides, strict=True)]
    parts = [read_block(cells, names, categorical) for names in twins]
    columns = [column for part in parts for column in part.columns]
    limits.require_within(len(columns), limits.STATE_COLUMNS, "state columns")
    current, *following = (join([part.values[side] for part in parts]) for side in range(len(sides)))
    sources = [names for names, part in zip(twins, parts, strict=True) for _ in part.columns]
    return States(columns, current, following[0] if following else None, sources)


def count_distinct(observations: Array) -> int | None:
    def distinct(rows: Array) -> int:
        return pl.DataFrame(rows, orient="row").n_unique()

    if observations.shape[1] > MOST_COUNTED_COLUMNS:
        return None
    sample = observations[:: max(1, len(observations) // SAMPLE_ROWS)]
    if len(sample) < len(observations) and distinct(sample) > 0.99 * len(sample):
        return None
    return distinct(observations)
