"""NumPy archives."""

import math
import zipfile
from pathlib import Path

import numpy as np

from fde.limits import UNPACKED_BYTES, require_within
from fde.readers import scope_rl
from fde.readers.flat_arrays import CORE_KEYS, from_flat_arrays
from fde.readers.pickles import refuse_pickle
from fde.readers.table import Table


def read(path: Path, sheet: str | None) -> Table:
    # A tiny archive can declare terabytes, so the headers are summed before any array is read.
    declared, is_pickled = 0, {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                if np.lib.format.read_magic(member) == (1, 0):
                    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
                else:
                    shape, _, dtype = np.lib.format.read_array_header_2_0(member)
            key = name.removesuffix(".npy")
            # A saved dict's notes, such as None or its infos, are pickles that need not be opened.
            if dtype.hasobject and (key in CORE_KEYS | scope_rl.KEYS or key == "arr_0"):
                refuse_pickle(f"The array {key!r}")
            is_pickled[key] = dtype.hasobject
            declared += math.prod(shape) * dtype.itemsize
    require_within(declared, UNPACKED_BYTES, "unpacked bytes")
    with np.load(path, allow_pickle=False) as arrays:
        table = from_flat_arrays({key: arrays[key] for key in is_pickled if not is_pickled[key]}, "npz")
    table.unread = [key for key in is_pickled if is_pickled[key]]
    return table
