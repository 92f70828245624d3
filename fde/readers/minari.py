"""Minari's datasets, in HDF5, Arrow or Parquet. Its own loader may run code, so it is not used."""

import json
import re
from pathlib import Path
from typing import Any

import polars as pl

from fde.errors import FdeError
from fde.readers.hdf5 import Hdf5, open_hdf5
from fde.readers.table import Table, from_episodes

KEYS = ["observations", "actions", "rewards", "terminations", "truncations"]
ACTION_TYPES = {
    "Discrete": "discrete",
    "MultiDiscrete": "discrete",
    "MultiBinary": "discrete",
    "Box": "continuous",
}


def episode_names(names: list[str]) -> list[str]:
    return sorted(
        (name for name in names if re.fullmatch(r"(episode_)?\d+", name)), key=lambda name: (len(name), name)
    )


def from_folder(data: Path) -> Table:
    metadata = json.loads((data / "metadata.json").read_bytes())
    if (data / "main_data.hdf5").exists():
        with open_hdf5(data / "main_data.hdf5") as file:
            return from_hdf5(file, metadata)
    steps = []
    for index, name in enumerate(episode_names([path.name for path in data.iterdir()])):
        parts = sorted((data / name).glob("part-*"), key=lambda path: (len(path.name), path.name))
        rows = pl.concat(
            (pl.read_parquet if path.suffix == ".parquet" else pl.read_ipc)(path.read_bytes(), columns=KEYS)
            for path in parts
        )
        # Every column is padded to the observations' length.
        steps.append(
            rows[:-1].with_columns(next_observations=rows["observations"][1:], episode=pl.lit(index))
        )
    return _described(Table(pl.concat(steps), "minari"), metadata)


def from_hdf5(file: Hdf5, metadata: dict[str, Any]) -> Table:
    episodes = []
    for name in episode_names(file.names):
        episode = file.read_below(name, KEYS)
        for key in [key for key in episode if key.startswith("observations")]:
            episode[key], episode[f"next_{key}"] = episode[key][:-1], episode[key][1:]
        episodes.append(episode)
    return _described(from_episodes(episodes, "minari"), metadata)


def _described(table: Table, metadata: dict[str, Any]) -> Table:
    if table.frame.schema.get("observations") == pl.Binary:
        raise FdeError(
            "unreadable_file", "The observations are JPEG images. Save them with jpeg_encoding=False."
        )
    # A space is JSON text within the JSON.
    space = json.loads(metadata.get("action_space", "{}"))
    table.action_type = ACTION_TYPES.get(space.get("type"))  # type: ignore[assignment]
    return table
