"""A table of states, actions and probabilities."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fde.arrays import Array, find_rows, group_rows
from fde.logs.cells import Cells
from fde.logs.labels import UNKNOWN_LABEL, decode_rows, encode_rows, like_logged
from fde.logs.mapping import conventional, find_column, plain
from fde.policies.binding import Actor, Binding, refuse
from fde.readers import read_table
from fde.specs.policy import PROBABILITY_TOLERANCE, TabularPolicy


def read_file(file: bytes) -> Cells:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "policy")).write_bytes(file)
        cells = Cells(read_table(path))
    if cells.frame.is_empty():
        raise refuse("The policy's table has no rows.", "empty_file")
    return cells


def bind(spec: TabularPolicy, binding: Binding) -> Actor:
    columns = binding.input_columns
    if spec.rows:
        states, actions = [row.state for row in spec.rows], [row.action for row in spec.rows]
        weights = np.array([row.probability for row in spec.rows])
    else:
        states, actions, weights = _columns(read_file(binding.file or b""), binding)
    matrix = like_logged(binding.states, encode_rows(columns, states, "The policy's states"))
    is_label = [column.labels is not None for column in columns]
    logged = ~(matrix[:, is_label] == UNKNOWN_LABEL).any(1)
    if not logged.any():
        raise refuse("None of the policy's states is in the log. Use the log's own labels.")
    group, examples = group_rows(matrix[logged])
    table, weights = matrix[logged][examples], weights[logged]
    totals = np.bincount(group, weights)
    if len(faulty := np.flatnonzero(np.abs(totals - 1) > PROBABILITY_TOLERANCE)):
        state = decode_rows(columns, table[faulty[:1]])[0]
        raise refuse(f"The probabilities for state {state!r} sum to {totals[faulty[0]]:g}, not 1.")

    # The last row stays NaN, for states that the table lacks.
    if binding.is_discrete:
        choices = np.zeros((len(table) + 1, len(binding.actions.labels) + 1))
        np.add.at(choices, (group, binding.codes(actions)[logged]), weights / totals[group])
    elif len(table) < len(group):
        raise refuse("With continuous actions, a table gives one action for each state. Add noise_std.")
    else:
        values = encode_rows(binding.actions.columns, actions, "The policy's actions")
        choices = values[logged][np.append(examples, 0), None]
    choices[-1] = np.nan
    return Actor(lambda asked: choices[find_rows(asked[:, binding.input_places], table)])


def _columns(cells: Cells, binding: Binding) -> tuple[list[Any], list[Any], Array]:
    available = cells.frame.columns
    states, actions = (
        _values(cells, part, [column.name for column in columns])
        for part, columns in (("state", binding.input_columns), ("action", binding.actions.columns))
    )
    name = next((name for name in available if plain(name) in ("probability", "prob")), None)
    if name is None:
        return states, actions, np.ones(len(states))
    weights = cells.filled_numbers(name)[:, 0]
    cells.refuse_any(name, weights < 0, "a probability cannot be negative.")
    return states, actions, weights


def _values(cells: Cells, part: str, log_names: list[str]) -> list[Any]:
    """From columns with the conventional name, or else with the log's own names."""
    available = cells.frame.columns
    names = conventional(part, available) or [
        find_column(name, available, f"The policy's table needs a {part} column, or the log's own. The log")
        for name in log_names
    ]
    series = [cells.as_written(name) for name in names]
    for name, column in zip(names, series, strict=True) if part == "action" else ():
        cells.refuse_blanks(name, column.is_null().to_numpy())
    lists = [column.to_list() for column in series]
    return lists[0] if len(lists) == 1 else [list(row) for row in zip(*lists, strict=True)]
