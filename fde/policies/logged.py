"""Policies whose choices stand in the log: its own actions, or other columns."""

import numpy as np
import polars as pl

from fde.arrays import Array, blocks
from fde.logs.cells import Cells
from fde.logs.mapping import find_column
from fde.logs.transitions import Transitions
from fde.policies.binding import Actor, Binding, refuse
from fde.readers.table import Table
from fde.specs.base import as_list
from fde.specs.dataset import Names
from fde.specs.policy import BehaviorPolicy, ColumnsPolicy

NEIGHBOURS = 32


def bind_behavior(spec: BehaviorPolicy, binding: Binding) -> Actor:
    """Takes the logged action in a logged row, and elsewhere what the nearest logged rows took."""
    examples = binding.example_states.astype(float)
    centre, spread = np.nanmean(examples, 0), np.nanstd(examples, 0)
    count = min(NEIGHBOURS, len(examples))

    def standardised(states: Array) -> Array:
        return np.nan_to_num((states - centre) / np.where(spread > 0, spread, 1)).astype(np.float32)

    reference = standardised(examples)

    def at_states(states: Array) -> Array:
        nearest = np.empty((len(states), count), int)
        for rows in blocks(len(states), len(reference)):
            distances = (reference**2).sum(1) - 2 * standardised(states[rows]) @ reference.T
            nearest[rows] = np.argpartition(distances, count - 1)[:, :count]
        taken = binding.example_actions[nearest]
        return binding.certain(taken).mean(1) if binding.is_discrete else taken.astype(float)

    def at_observations(log: Transitions) -> Array:
        unlogged = at_states(log.observations[len(log) :])
        if binding.is_discrete:
            return np.concatenate([binding.certain(log.actions), unlogged])
        drawn = np.random.default_rng(0).integers(count, size=len(unlogged))
        return np.concatenate([log.actions, unlogged[np.arange(len(unlogged)), drawn]])[:, None]

    return Actor(at_states, at_observations)


def bind_columns(spec: ColumnsPolicy, binding: Binding) -> Actor:
    def at_observations(log: Transitions) -> Array:
        frame = log.extras.collect()
        choices = _read(frame, spec.action, spec.probabilities, binding)
        leads_out = np.flatnonzero(log.next_index >= len(log))
        if not len(leads_out):
            return choices
        if spec.next_action is None and spec.next_probabilities is None:
            raise refuse("The log has next states, so name next_action or next_probabilities too.")
        following = _read(frame[leads_out], spec.next_action, spec.next_probabilities, binding)
        return np.concatenate([choices, following])

    return Actor(None, at_observations)


def _read(frame: pl.DataFrame, action: Names | None, probabilities: Names | None, binding: Binding) -> Array:
    cells = Cells(Table(frame, "dataset"))
    cells.row_numbers = frame[Transitions.ROW_NUMBER].to_numpy()
    available = [name for name in frame.columns if name != Transitions.ROW_NUMBER]
    names = [find_column(name, available, "The policy") for name in as_list(action or probabilities or [])]
    if probabilities:
        values = np.concatenate([cells.filled_numbers(name) for name in names], axis=1)
        return binding.interpreter("probabilities", values.shape[1])[0](values)
    if all(column.kind != "label" for column in binding.actions.columns):
        return binding.by_value(np.concatenate([cells.filled_numbers(name) for name in names], axis=1))
    for name in names:
        cells.refuse_blanks(name, cells.text(name).is_null().to_numpy())
    labels = pl.DataFrame([cells.as_written(name) for name in names]).rows()
    return binding.certain(binding.codes([list(label) for label in labels]))
