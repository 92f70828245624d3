"""What d3rlpy's `dump` writes."""

import re

import numpy as np

from fde.arrays import Array
from fde.errors import FdeError
from fde.readers.hdf5 import Hdf5
from fde.readers.table import Table, from_arrays, from_episodes


def from_version_2(file: Hdf5) -> Table:
    # Observations that are tuples have a second number.
    parts = sorted((name for name in file.names if re.fullmatch(r"observations_0_\d+", name)), key=len)
    suffixes = [name.removeprefix("observations_0") for name in parts] or [""]
    episodes = []
    for index in range(int(file.read("num_episodes")["num_episodes"])):
        names = {
            f"observations{suffix.replace('_', '.')}": f"observations_{index}{suffix}" for suffix in suffixes
        }
        names |= {key: f"{key}_{index}" for key in ("actions", "rewards", "terminated")}
        episode = {key: file.read(name)[name] for key, name in names.items()}
        rows, has_ended = len(episode["rewards"]), bool(episode["terminated"])
        is_last = np.arange(rows) == rows - 1
        episodes.append(episode | {"terminated": is_last & has_ended, "truncated": is_last & (not has_ended)})
    return from_episodes(episodes, "d3rlpy 2")


def from_version_1(arrays: dict[str, Array]) -> Table:
    keys = ("observations", "actions", "rewards", "terminals", "episode_terminals")
    if missing := [key for key in keys if key not in arrays]:
        raise FdeError("missing_column", f"The file lacks {missing[0]!r}, which d3rlpy writes.")
    columns = {key: arrays[key] for key in keys[:3]}
    terminated, is_last = (arrays[key].reshape(-1) > 0 for key in keys[3:])
    if "version" in arrays:
        columns |= {"terminated": terminated, "truncated": is_last & ~terminated}
    else:
        # Up to 0.91 a row held the reward, and the ending, that led to its observation.
        acted = np.flatnonzero(~is_last[:-1])
        columns = {key: values[acted + (key == "rewards")] for key, values in columns.items()}
        columns["next_observations"] = arrays["observations"][acted + 1]
        columns |= {"terminated": terminated[acted + 1], "truncated": (is_last & ~terminated)[acted + 1]}
    table = from_arrays(columns, "d3rlpy 1")
    if "discrete_action" in arrays:
        table.action_type = "discrete" if arrays["discrete_action"] else "continuous"
    return table
