"""NumPy archives."""

import math
import zipfile
from pathlib import Path

import numpy as np

from fde.arrays import Array
from fde.limits import UNPACKED_BYTES, require_within
from fde.readers.flat_arrays import from_flat_arrays
from fde.readers.pickles import refuse_pickle
from fde.readers.table import Table


def read(path: Path) -> Table:
    return from_flat_arrays(_load(path), "npz")


def _load(path: Path) -> dict[str, Array]:
    # A tiny archive can declare terabytes, so the headers are summed before any array is read.
    declared = 0
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                if np.lib.format.read_magic(member) == (1, 0):
                    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
                else:
                    shape, _, dtype = np.lib.format.read_array_header_2_0(member)
            if dtype.hasobject:
                refuse_pickle(f"The array {name.removesuffix('.npy')!r}")
            declared += math.prod(shape) * dtype.itemsize
    require_within(declared, UNPACKED_BYTES, "unpacked bytes")
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)
