"""What every reader returns."""

from dataclasses import dataclass, field
from statistics import median_high
from typing import Literal

import numpy as np
import polars as pl

from fde.arrays import Array
from fde.errors import FdeError
from fde.limits import STATE_COLUMNS, require_within


@dataclass
class Table:
    """One row for each step. Vectors may stand in array or list columns."""

    frame: pl.DataFrame
    format: str
    first_row: int = 1
    """The number by which the user knows the frame's first row."""
    decimal: Literal[".", ","] | None = None
    action_type: Literal["discrete", "continuous"] | None = None
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    left_out: dict[str, int] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)
    """Columns that were not even opened."""

    def flattened(self) -> "Table":
        """A column of objects becomes a column "object.key" for each key."""
        while nested := [name for name, dtype in self.frame.schema.items() if dtype == pl.Struct]:
            self.frame = self.frame.unnest(nested, separator=".")
        return self


def from_arrays(arrays: dict[str, Array], format: str) -> Table:
    """Arrays of equal length as columns, without a copy."""
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        counts = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise FdeError("wrong_shape", f"The arrays must have the same number of rows, but {counts}.")
    columns = []
    for name, array in arrays.items():
        if array.dtype.kind not in "biufUS":
            raise FdeError("invalid_value", f"{name!r} holds {array.dtype}: save numbers or text.")
        width = int(np.prod(array.shape[1:]))
        if not width:
            raise FdeError("wrong_shape", f"{name!r} has the shape {array.shape}, with no columns.")
        require_within(width, STATE_COLUMNS, f"columns in {name!r}")
        dtype = {"S": np.dtype(str), "f": np.promote_types(array.dtype, "f")}.get(array.dtype.kind)
        flat = np.ascontiguousarray(array, dtype or array.dtype.newbyteorder("=")).reshape(-1)
        series = pl.Series(name, flat)
        columns.append(series if width == 1 else series.reshape((len(array), width)))
    shapes = {name: array.shape[1:] for name, array in arrays.items() if array.ndim > 2}
    return Table(pl.DataFrame(columns), format, shapes=shapes)


def from_episodes(episodes: list[dict[str, Array]], format: str) -> Table:
    if not episodes:
        raise FdeError("empty_file", "The file holds no episodes.")
    for index, episode in enumerate(episodes):
        if episode.keys() != episodes[0].keys() or len({len(array) for array in episode.values()}) > 1:
            raise FdeError("wrong_shape", f"The arrays of episode {index} do not go together.")
    columns = {key: np.concatenate([episode[key] for episode in episodes]) for key in episodes[0]}
    lengths = [len(episode["rewards"]) for episode in episodes]
    return from_arrays(columns | {"episode": np.repeat(np.arange(len(episodes)), lengths)}, format)


def find_header(rows: list[list[str]]) -> int:
    """The first row that is filled about as far as any: titles and notes above it are narrower."""
    filled = [[bool(cell.strip()) for cell in row] for row in rows]
    usual = median_high([len(cells) for cells in filled if any(cells)] or [0])
    widest = max((sum(cells) for cells in filled if len(cells) <= usual), default=0)
    for place, cells in enumerate(filled):
        # A data frame's index column has no name.
        has_index = len(cells) >= widest > 2 and not cells[0]
        if widest and sum(cells) + has_index >= widest:
            return place
    raise FdeError("empty_file", "The file holds no table.")


def with_header(body: pl.DataFrame, header: list[str]) -> pl.DataFrame:
    """Names the columns, and drops those that have no name."""
    names = [name.strip() for name in header]
    if repeated := next((name for name in names if name and names.count(name) > 1), None):
        raise FdeError("ambiguous_file", f"Two columns are named {repeated!r}. Rename one.")
    return pl.DataFrame([body[:, place].alias(name) for place, name in enumerate(names) if name])
