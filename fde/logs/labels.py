"""Between the values in users' requests and the arrays inside."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fde.arrays import Array
from fde.errors import FdeError, listing
from fde.logs.mapping import find_column
from fde.specs.base import as_list
from fde.specs.dataset import ActionSpace, Column, StateSpace

UNKNOWN_LABEL = -1


class LabelIndex:
    """Finds a label by its exact value or, where just one fits, as people respell it."""

    def __init__(self, labels: Sequence[Any]) -> None:
        self._exact = {tuple(as_list(label)): place for place, label in enumerate(labels)}
        self._loose: dict[tuple[Any, ...], int] = {}
        for parts, place in self._exact.items():
            key = tuple(map(_loosely, parts))
            self._loose[key] = UNKNOWN_LABEL if key in self._loose else place

    def find(self, label: Any) -> int:
        parts = tuple(as_list(label))
        if parts in self._exact:
            return self._exact[parts]
        return self._loose.get(tuple(map(_loosely, parts)), UNKNOWN_LABEL)


def _loosely(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        return float(value)
    text = value.strip().casefold()
    return {"true": True, "false": False}.get(text, text)


def decode_rows(columns: list[Column], rows: Array) -> list[Any]:
    """Rows as the user's values: a scalar for one column, else a list."""
    # Text gives a float32 its short form: 0.1, not 0.10000000149.
    exact = rows.astype(str).astype(float) if rows.dtype == np.float32 else rows
    decoded = [
        [None if value != value else _decode(column, value) for value in values]
        for column, values in zip(columns, exact.T.tolist(), strict=True)
    ]
    return decoded[0] if len(columns) == 1 else [list(row) for row in zip(*decoded, strict=True)]


def _decode(column: Column, value: float) -> Any:
    if column.labels is not None:
        return column.labels[int(value)]
    return bool(value) if column.kind == "boolean" else int(value) if column.kind == "integer" else value


def encode_rows(columns: list[Column], rows: Sequence[Any], field: str) -> Array:
    """The user's values as a float64 matrix. A label that the log lacks becomes UNKNOWN_LABEL."""
    names = [column.name for column in columns]
    lists = [_in_order(row, names, f"{field}[{place}]") for place, row in enumerate(rows)]
    matrix = np.empty((len(lists), len(columns)))
    for place, (column, values) in enumerate(zip(columns, zip(*lists, strict=True), strict=False)):
        if column.labels is not None:
            index = LabelIndex(column.labels)
            values = tuple(None if value is None else index.find(value) for value in values)
        elif any(isinstance(value, str) for value in values):
            values = tuple(_number(value, column, f"{field}[{row}]") for row, value in enumerate(values))
        matrix[:, place] = np.array(values, dtype=float)
        if not column.missing and (blank := np.isnan(matrix[:, place])).any():
            raise FdeError("missing_value", f"{field}[{blank.argmax()}] has no value for {column.name!r}.")
    return matrix


def _number(value: Any, column: Column, field: str) -> Any:
    number = _loosely(value)
    if isinstance(number, str) or (number is not None and np.isinf(number)):
        raise FdeError("invalid_value", f"{field}: {column.name!r} takes a number, not {value[:80]!r}.")
    return number


def _in_order(row: Any, names: list[str], field: str) -> list[Any]:
    if isinstance(row, dict):
        by_column = {find_column(key, names, field): value for key, value in row.items()}
        row = [by_column[name] for name in names if name in by_column]
    values = as_list(row)
    if len(values) != len(names):
        raise FdeError(
            "wrong_shape", f"{field} has {len(values)} values, but needs {len(names)}: {listing(names)}."
        )
    return values


def encode_states(space: StateSpace, states: Sequence[Any], field: str = "states") -> Array:
    return like_logged(space, encode_rows(space.columns, states, field))


def like_logged(space: StateSpace, values: Array) -> Array:
    """Rounds as the log was rounded, so that 0.1 finds its own 0.1."""
    if space.dtype != "float32":
        return values
    largest = np.finfo(np.float32).max
    return values.clip(-largest, largest).astype(np.float32)


def encode_actions(space: ActionSpace, actions: Sequence[Any]) -> Array:
    """A discrete action that the log lacks gets the place after its last."""
    if space.type == "continuous":
        return encode_rows(space.columns, actions, "actions")
    names, index = [column.name for column in space.columns], LabelIndex(space.labels)
    rows = (_in_order(action, names, f"actions[{place}]") for place, action in enumerate(actions))
    places = np.array([index.find(row) for row in rows], dtype=np.int64)
    return np.where(places == UNKNOWN_LABEL, len(space.labels), places)


def decode_actions(space: ActionSpace, actions: Array) -> list[Any]:
    if space.type == "continuous":
        return decode_rows(space.columns, actions)
    return [space.labels[place] for place in actions.tolist()]
