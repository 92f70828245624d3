"""Reads states and actions into arrays, and describes the spaces that they span."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fde import limits
from fde.arrays import Array, blocks, group_rows
from fde.errors import FdeError
from fde.logs.cells import Cells
from fde.logs.labels import decode_rows
from fde.specs.dataset import ActionSpace, Column

MOST_UNDECLARED_ACTIONS = 50
EXACT_INTEGERS = 2**53


@dataclass
class Block:
    """One column of the file as a matrix, with its next-state twin if it has one."""

    values: list[Array]
    columns: list[Column]


def read_block(cells: Cells, names: list[str], categorical: set[str]) -> Block:
    """`names` are columns that share their labels. Labels become their places, and blanks NaN."""
    declared = names[0] in categorical
    series = [_as_labels(cells, name) if declared else cells.typed(name) for name in names]
    if not declared and all(column.dtype != pl.String for column in series):
        values = [cells.numbers(name, column) for name, column in zip(names, series, strict=True)]
        width = values[0].shape[1]
        for name, column, matrix in zip(names, series, values, strict=True):
            if matrix.dtype.kind in "iu" and matrix.dtype.itemsize == 8:
                complaint = "the integer is too long for a number. List the column under categorical."
                cells.refuse_any(name, np.abs(matrix) > EXACT_INTEGERS, complaint)
            if matrix.shape[1] != width and column.null_count() < len(column):
                raise FdeError("wrong_shape", f"{name!r} holds {matrix.shape[1]} values, not {width}.")
        kind = "boolean" if series[0].dtype == pl.Boolean else "number"
        titles = [f"{names[0]}_{place}" for place in range(width)] if width > 1 else names[:1]
        return Block(values, [Column(name=title, kind=kind) for title in titles])
    if len({column.dtype for column in series}) > 1:
        series = [cells.text(name) for name in names]
    labels = pl.concat(series).drop_nulls().unique().sort()
    limits.require_within(len(labels), limits.LABELS_PER_COLUMN, f"labels in {names[0]!r}")
    if not declared:
        _refuse_case_twins(names[0], labels)
    places = np.arange(len(labels), dtype=np.float32)
    values = [column.replace_strict(labels, places, default=None).to_numpy()[:, None] for column in series]
    return Block(values, [Column(name=names[0], kind="label", labels=labels.to_list())])


def _as_labels(cells: Cells, name: str) -> pl.Series:
    if cells.frame[name].dtype.is_nested():
        cells.refuse(name, 0, "a categorical column must hold one value, not a list.", "wrong_shape")
    if cells.frame[name].dtype.is_integer():
        return cells.frame[name].cast(pl.Int64)
    text = cells.text(name)
    integers = text.cast(pl.Int64, strict=False)
    return integers if integers.cast(pl.String).equals(text) else text


def _refuse_case_twins(name: str, labels: pl.Series) -> None:
    lowered = labels.str.to_lowercase()
    if len(twins := lowered.filter(lowered.is_duplicated())):
        first, second = labels.filter(lowered == twins[0])[:2]
        raise FdeError(
            "ambiguous_file",
            f"Column {name!r} holds both {first!r} and {second!r}. Spell them alike, or list the "
            "column under categorical to keep them apart.",
        )


def join(matrices: list[Array]) -> Array:
    return matrices[0] if len(matrices) == 1 else np.concatenate(matrices, axis=1)


def describe(columns: list[Column], values: Array) -> list[Column]:
    """Adds each column's range and blanks, and marks those that hold whole numbers only."""
    width = values.shape[1]
    low, high = np.full(width, np.nan), np.full(width, np.nan)
    missing, whole = np.zeros(width, int), np.ones(width, bool)
    for rows in blocks(len(values), width, cells=2**17):
        block = np.ascontiguousarray(values[rows].T)
        low, high = np.fmin(low, np.fmin.reduce(block, 1)), np.fmax(high, np.fmax.reduce(block, 1))
        if block.dtype.kind == "f":
            missing += np.isnan(block).sum(1)
            whole[whole] = ~(np.abs(block[whole] - np.round(block[whole])) > 0).any(1)
    described = []
    for place, column in enumerate(columns):
        if np.isnan(low[place]):
            raise FdeError("missing_value", f"Column {column.name!r} is blank in every row. Unmap it.")
        facts: dict[str, object] = {"missing": int(missing[place])}
        if column.kind == "number":
            facts["kind"] = "integer" if whole[place] else "number"
        if column.kind != "label":
            facts |= {"low": float(low[place]), "high": float(high[place])}
        described.append(column.model_copy(update=facts))
    return described


def read_actions(
    cells: Cells, names: list[str], categorical: set[str], declared: str | None
) -> tuple[Array, ActionSpace]:
    """Discrete actions come as places in the space's labels, continuous ones as (rows, columns)."""
    parts = [read_block(cells, [name], categorical) for name in names]
    for name, part in zip(names, parts, strict=True):
        cells.refuse_blanks(name, np.isnan(part.values[0]))
    values = join([part.values[0] for part in parts])
    columns = describe([column for part in parts for column in part.columns], values)
    kinds = {column.kind for column in columns}
    if declared == "continuous" or (declared is None and "number" in kinds):
        if "label" in kinds:
            raise FdeError("invalid_spec", "Text actions cannot be continuous. Set action_type to discrete.")
        return values, ActionSpace(type="continuous", columns=columns)
    codes, examples = group_rows(values)
    if declared is None and "label" not in kinds and len(examples) > MOST_UNDECLARED_ACTIONS:
        raise FdeError(
            "ambiguous_file",
            f"The actions are {len(examples):,} different integers. Set action_type to "
            '"continuous" (amounts) or "discrete" (choices).',
        )
    limits.require_within(len(examples), limits.DISCRETE_ACTIONS, "discrete actions")
    labels = decode_rows(columns, values[examples])
    return codes.astype(np.int32), ActionSpace(type="discrete", columns=columns, labels=labels)
