"""Array helpers that several layers share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

Array = NDArray[Any]


def group_rows(*columns: Array) -> tuple[Array, Array]:
    """Numbers equal rows alike, in sorted order. Returns each row's group, and one row of each group.

    NaN equals NaN. Each argument has shape (N,) or (N, columns).
    """
    vectors = [vector for block in columns for vector in block.reshape(len(block), -1).T]
    keys = pl.DataFrame({str(place): vector for place, vector in enumerate(vectors)}).with_row_index()
    names = keys.columns[1:]
    groups = keys.unique(names, keep="first").sort(names).with_row_index("group")
    group_of_row = keys.join(groups, on=names, how="left", maintain_order="left")["group"]
    return group_of_row.to_numpy().astype(np.int64), groups["index"].to_numpy().astype(np.int64)


def find_rows(rows: Array, table: Array) -> Array:
    """The place of each row in a table of distinct rows, or -1."""
    keys, wanted = _as_keys(table), _as_keys(rows)
    order = np.argsort(keys)
    place = order[np.searchsorted(keys, wanted, sorter=order).clip(max=len(keys) - 1)]
    return np.where(keys[place] == wanted, place, -1)


def _as_keys(rows: Array) -> Array:
    # Adding zero makes -0.0 and 0.0 the same bytes.
    plain = np.ascontiguousarray(np.nan_to_num(rows.astype(float), nan=np.inf) + 0.0)
    return plain.view(f"V{plain.itemsize * plain.shape[1]}")[:, 0]


def blocks(rows: int, width: int, cells: int = 2**21) -> Iterator[slice]:
    """Slices of rows that keep temporary arrays small. There is always at least one."""
    size = max(1, cells // max(width, 1))
    return (slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size))


def even_points(count: int, dimensions: int) -> Array:
    """Fixed points in the unit cube, one in the middle of each of `count` slices of every axis."""
    rng = np.random.default_rng(0)
    return (np.stack([rng.permutation(count) for _ in range(dimensions)], axis=1) + 0.5) / count


def thinned(items: Array, weights: Array, most: int) -> tuple[Array, Array]:
    """At most so many of the items, by systematic sampling, with weights that sum to 1."""
    if len(items) > most:
        # Shuffled, so that the sample cannot fall into step with a pattern in the rows.
        order = np.random.default_rng(0).permutation(len(items))
        picked = np.searchsorted(np.cumsum(weights[order]), (np.arange(most) + 0.5) / most * weights.sum())
        items, weights = np.unique(items[order[picked]], return_counts=True)
    return items, weights / weights.sum()
