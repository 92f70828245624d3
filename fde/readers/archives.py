"""Zip and gzip files, which hold a log in one of the other formats."""

import gzip
import zipfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import polars as pl

from fde import limits
from fde.errors import FdeError, listing
from fde.readers import minari, npz, workbook
from fde.readers.pickles import refuse_pickle
from fde.readers.table import Table

CHUNK_BYTES = 2**22
Reader = Callable[[Path, str | None], Table]


def read_gzip(path: Path, sheet: str | None, read_plain: Reader) -> Table:
    with TemporaryDirectory() as folder:
        with gzip.open(path) as packed, (inner := Path(folder, "log")).open("wb") as unpacked:
            while chunk := packed.read(CHUNK_BYTES):
                unpacked.write(chunk)
                limits.require_within(unpacked.tell(), limits.UNPACKED_BYTES, "unpacked bytes")
        return read_plain(inner, sheet)


def read_zip(path: Path, sheet: str | None, read_plain: Reader) -> Table:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if _is_content(member)]
        names = [member.filename for member in members]
        limits.require_within(len(members), limits.ARCHIVE_MEMBERS, "files in an archive")
        limits.require_within(sum(m.file_size for m in members), limits.UNPACKED_BYTES, "unpacked bytes")
        if any(member.flag_bits & 1 for member in members):
            raise FdeError("unreadable_file", "The archive is encrypted. Save it without a password.")
        if any(name.endswith("data.pkl") for name in names):
            refuse_pickle("A file from torch.save")
        if any(name.startswith("xl/workbook.") for name in names):
            return workbook.read(path, sheet)
        if names and all(name.endswith(".npy") for name in names):
            return npz.read(path, sheet)
        with TemporaryDirectory() as folder:
            # extract keeps every path inside the folder, and makes no links.
            files = sorted(Path(archive.extract(member, folder)) for member in members)
            found = [
                file.parent for file in files if file.name == "metadata.json" and file.parent.name == "data"
            ]
            if len(found) == 1:
                return minari.from_folder(found[0])
            return _joined([read_plain(file, sheet) for file in files], names)


def _is_content(member: zipfile.ZipInfo) -> bool:
    path = PurePosixPath(member.filename)
    return not member.is_dir() and not path.name.startswith((".", "_")) and "__MACOSX" not in path.parts


def _joined(tables: list[Table], names: list[str]) -> Table:
    if len(tables) == 1:
        return tables[0]
    # Other files may each count their episodes from 0, and joining those would mix them up.
    if not tables or any(table.format != "rllib" for table in tables):
        raise FdeError(
            "ambiguous_file", f"The archive should hold one log, but holds {listing(names) or 'nothing'}."
        )
    return Table(pl.concat([table.frame for table in tables], how="diagonal_relaxed"), "rllib")
