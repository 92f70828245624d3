"""Logs that hold one array for each key, as D4RL's do."""

import numpy as np

from fde.arrays import Array
from fde.readers import scope_rl
from fde.readers.table import Table, from_arrays

CORE_KEYS = {"observations", "actions", "rewards", "terminals", "timeouts", "next_observations"}
LOG_PROBABILITIES = "infos.action_log_probs"


def from_flat_arrays(arrays: dict[str, Array], format: str) -> Table:
    if arrays.keys() >= scope_rl.KEYS:
        return scope_rl.from_logged_dataset(arrays)
    lengths = [len(array) for array in arrays.values() if array.ndim]
    rows = max(lengths, key=lengths.count, default=0)
    # Arrays of another length are notes about the log, unless the log cannot do without them.
    columns = {
        name.replace("/", "."): np.atleast_1d(array)
        for name, array in arrays.items()
        if name in CORE_KEYS or (array.ndim and len(array) == rows)
    }
    if LOG_PROBABILITIES in columns:
        columns["propensity"] = np.exp(columns.pop(LOG_PROBABILITIES).astype(float).clip(-200, 200))
    return from_arrays(columns, format)
