"""Reads HDF5 without following anything that leads out of the file."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fde.arrays import Array
from fde.errors import FdeError
from fde.limits import UNPACKED_BYTES, require_within

# Turns off filter plugins. It is read when the library is imported.
os.environ["HDF5_PLUGIN_PRELOAD"] = "::"
import h5py

DEEPEST = 8


def _refuse(name: str, what: str) -> FdeError:
    return FdeError("unsafe_file", f"{name!r} {what}. Save the data itself in this file.")


class Hdf5:
    """Goes through h5py's low level, which is several times quicker for files of many small episodes."""

    def __init__(self, file: h5py.File) -> None:
        self._root, self.attributes, self._declared = file["/"].id, file.attrs, 0
        self.names = [name.decode() for name in self._root]

    def read(self, name: str) -> dict[str, Array]:
        """The array at a name or, for a group, all those below it as "group.member"."""
        return dict(self._walk(self._root, name, name, 0))

    def read_below(self, group: str, names: list[str]) -> dict[str, Array]:
        opened = self._open(self._root, group)
        return {key: array for name in names for key, array in self._walk(opened, name, name, 1)}

    def _open(self, parent: Any, name: str) -> Any:
        if not parent.links.exists(name.encode()):
            raise FdeError("missing_column", f"The file lacks {name!r}, which its layout calls for.")
        if parent.links.get_info(name.encode()).type != h5py.h5l.TYPE_HARD:
            raise _refuse(name, "is a link")
        return h5py.h5o.open(parent, name.encode())

    def _walk(self, parent: Any, name: str, title: str, depth: int) -> Iterator[tuple[str, Array]]:
        # Groups can hold each other, or one group many times over, so each visit counts too.
        self._declared += 256
        require_within(depth, DEEPEST, "levels of groups")
        item = self._open(parent, name)
        if isinstance(item, h5py.h5g.GroupID):
            require_within(self._declared, UNPACKED_BYTES, "unpacked bytes")
            for member in item:
                yield from self._walk(item, member.decode(), f"{title}.{member.decode()}", depth + 1)
        elif isinstance(item, h5py.h5d.DatasetID) and item.shape is not None:
            yield title, self._array(item, title)

    def _array(self, item: Any, title: str) -> Array:
        layout, shape, dtype = item.get_create_plist(), item.shape, item.dtype
        if layout.get_external_count() or layout.get_layout() == h5py.h5d.VIRTUAL:
            raise _refuse(title, "keeps its data in another file")
        self._declared += math.prod(shape) * dtype.itemsize
        require_within(self._declared, UNPACKED_BYTES, "unpacked bytes")
        array = np.empty(shape, dtype)
        if array.size:
            item.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
        return np.char.decode(array.astype(bytes)) if h5py.check_string_dtype(dtype) else array


@contextmanager
def open_hdf5(path: Path) -> Iterator[Hdf5]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield Hdf5(file)
    except (OSError, KeyError, RuntimeError) as error:
        raise ValueError(str(error)) from None
