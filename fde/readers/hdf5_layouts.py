"""Tells the writers of HDF5 logs apart."""

from pathlib import Path

from fde.readers import d3rlpy, minari
from fde.readers.flat_arrays import from_flat_arrays
from fde.readers.hdf5 import open_hdf5
from fde.readers.table import Table


def read(path: Path, sheet: str | None) -> Table:
    with open_hdf5(path) as file:
        if "num_episodes" in file.names:
            return d3rlpy.from_version_2(file)
        if minari.episode_names(file.names):
            return minari.from_hdf5(file, dict(file.attributes))
        # D4RL keeps its policy's weights under metadata.
        arrays = {
            key: array for name in file.names if name != "metadata" for key, array in file.read(name).items()
        }
    return (
        d3rlpy.from_version_1(arrays) if "episode_terminals" in arrays else from_flat_arrays(arrays, "d4rl")
    )
