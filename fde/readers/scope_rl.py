"""SCOPE-RL's logged dataset. Its `terminal` is the time limit, and its `done` any ending."""

import numpy as np

from fde.arrays import Array
from fde.errors import FdeError
from fde.readers.table import Table, from_arrays

KEYS = {"state", "action", "reward", "done", "terminal", "step_per_trajectory"}


def from_logged_dataset(arrays: dict[str, Array]) -> Table:
    length, rows = int(arrays["step_per_trajectory"]), len(arrays["done"])
    if length < 1 or rows % length:
        raise FdeError("wrong_shape", f"{rows:,} rows do not make whole trajectories of {length} steps.")
    table = from_arrays(
        {key: arrays[key] for key in ("state", "action", "reward", "pscore") if key in arrays}, "scope-rl"
    )
    done, at_limit = (arrays[key].reshape(-1, length) > 0 for key in ("done", "terminal"))
    is_padding = (done.cumsum(1) - done > 0).ravel()
    marks = {
        "episode": np.arange(rows) // length,
        "terminated": (done & ~at_limit).ravel(),
        "truncated": at_limit.ravel(),
    }
    table.frame = table.frame.with_columns(**marks).filter(~is_padding)
    table.left_out["padding"] = int(is_padding.sum())
    if "action_type" in arrays:
        table.action_type = "discrete" if arrays["action_type"] == "discrete" else "continuous"
    return table
