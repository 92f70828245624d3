"""File → Table. A file's first bytes pick its reader; its name does not count."""

import csv
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

import polars as pl

from fde.errors import FdeError
from fde.readers import delimited, npz, parquet
from fde.readers.pickles import refuse_pickle
from fde.readers.table import Table

READERS: dict[bytes, tuple[str, Callable[[Path], Table]]] = {
    b"PAR1": ("Parquet", parquet.read),
    b"PK": ("NPZ", npz.read),
    b"\x80": ("a pickle", lambda _: refuse_pickle("The file")),
    b"": ("CSV", delimited.read),
}
DAMAGE = (ValueError, EOFError, csv.Error, zipfile.BadZipFile, zlib.error, pl.exceptions.PolarsError)


def read_table(path: Path) -> Table:
    with path.open("rb") as file:
        start = file.read(16)
    if not start:
        raise FdeError("empty_file", "The file is empty.")
    name, read = next(reader for magic, reader in READERS.items() if start.startswith(magic))
    try:
        return read(path)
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
