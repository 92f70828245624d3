"""File → Table. A file's first bytes pick its reader; its name does not count."""

import codecs
import csv
import gzip
import zipfile
import zlib
from functools import partial
from pathlib import Path

import polars as pl
from fastexcel import FastExcelError

from fde.errors import FdeError
from fde.readers import archives, delimited, hdf5_layouts, json_lines, parquet, rllib
from fde.readers.archives import Reader
from fde.readers.pickles import refuse_pickle
from fde.readers.table import Table

Readers = dict[bytes, tuple[str, Reader]]
DAMAGE = (
    *(ValueError, EOFError, NotImplementedError, csv.Error, pl.exceptions.PolarsError),
    *(zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, FastExcelError),
)


def _read(readers: Readers, path: Path, sheet: str | None = None) -> Table:
    with path.open("rb") as file:
        start = file.read(64).removeprefix(codecs.BOM_UTF8).lstrip()
    if not path.stat().st_size:
        raise FdeError("empty_file", "The file is empty.")
    name, read = next(reader for magic, reader in readers.items() if start.startswith(magic))
    try:
        return rllib.adapt(read(path, sheet)).flattened()
    except UnicodeDecodeError:
        raise FdeError(
            "unreadable_file", "The file is not UTF-8 text or a known format. Save it as CSV UTF-8."
        ) from None
    except DAMAGE as error:
        cause = str(error).partition("\n")[0].replace(str(path), "the file")[:200]
        raise FdeError(
            "unreadable_file",
            f"The file could not be read as {name}: {cause}. If it was cut short, upload it again.",
        ) from None


PLAIN: Readers = {
    b"PAR1": ("Parquet", parquet.read),
    b"\x89HDF": ("HDF5", hdf5_layouts.read),
    b"\x80": ("a pickle", lambda *_: refuse_pickle("The file")),
    b"{": ("JSON Lines", json_lines.read),
    b"[{": ("JSON", json_lines.read),
    b"[\n": ("JSON", json_lines.read),
    b"": ("CSV", delimited.read),
}
# An archive may hold no further one of its own kind, so unpacking always ends.
ZIPPED: Readers = {
    b"PK\x03\x04": ("a zip archive (NPZ, xlsx)", partial(archives.read_zip, read_plain=partial(_read, PLAIN)))
} | PLAIN
READERS: Readers = {
    b"\x1f\x8b": ("gzip", partial(archives.read_gzip, read_plain=partial(_read, ZIPPED)))
} | ZIPPED

read_table = partial(_read, READERS)
