"""Files that do not belong in SQL: in a folder, or on an S3-compatible server."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlparse
from urllib.request import url2pathname

import obstore
from obstore.store import from_url

from app.scratch import scratch_folder

if TYPE_CHECKING:
    from obstore import GetOptions, ObjectMeta

# Each request has a time limit, so a large file comes in parts.
PART_BYTES = 16 * 2**20


class LocalStorage:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.scratch = root / "scratch"
        self.scratch.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def writing(self, key: str) -> Iterator[Path]:
        """Gives a path at which to make a file or a folder. It appears under `key` whole, or not at all."""
        with scratch_folder(self.scratch) as folder:
            path = folder / "new"
            yield path
            self._publish(path, key)

    def _publish(self, path: Path, key: str) -> None:
        target = self.root / key
        target.parent.mkdir(parents=True, exist_ok=True)
        _flush(*path.glob("*"), path)
        # A restored backup's files can be newer than its rows, and no rename replaces a full folder.
        shutil.rmtree(target, ignore_errors=True)
        path.replace(target)
        _flush(target.parent, target.parent.parent)

    @contextmanager
    def reading(self, key: str) -> Iterator[Path]:
        """Gives a local path, which does not exist if the key does not."""
        yield self.root / key

    def delete(self, prefix: str) -> None:
        shutil.rmtree(self.root / prefix, ignore_errors=True)

    def prefixes(self, folder: str) -> list[str]:
        return [f"{folder}/{path.name}" for path in (self.root / folder).glob("*")]

    def read_bytes(self, key: str) -> bytes:
        with self.reading(key) as path:
            return path.read_bytes()


class ObjectStorage(LocalStorage):
    """Keeps files on this machine only while they are in use."""

    def __init__(self, url: str, scratch_root: Path) -> None:
        super().__init__(scratch_root)
        # The library would go on trying for three minutes, while a request or a probe waits.
        self._store = from_url(url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)})

    def _publish(self, path: Path, key: str) -> None:
        for file in path.glob("*") if path.is_dir() else [path]:
            obstore.put(self._store, (key / file.relative_to(path)).as_posix(), file)

    def _list(self, prefix: str) -> list["ObjectMeta"]:
        return list(obstore.list(self._store, prefix).collect())

    @contextmanager
    def reading(self, key: str) -> Iterator[Path]:
        with scratch_folder(self.scratch) as folder:
            for entry in self._list(key.rpartition("/")[0]):
                if Path(entry["path"]).is_relative_to(key):
                    self._download(entry, folder / entry["path"])
            yield folder / key

    def _download(self, entry: "ObjectMeta", path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            for start in range(0, entry["size"], PART_BYTES):
                # A checkpoint may be replaced between two parts.
                options: GetOptions = {"range": (start, start + PART_BYTES), "if_match": entry["e_tag"]}
                file.write(obstore.get(self._store, entry["path"], options=options).bytes())

    def delete(self, prefix: str) -> None:
        if entries := self._list(prefix):
            obstore.delete(self._store, [entry["path"] for entry in entries])

    def prefixes(self, folder: str) -> list[str]:
        return list(obstore.list_with_delimiter(self._store, folder)["common_prefixes"])


def open_storage(url: str, data_dir: Path) -> LocalStorage:
    address = urlparse(url)
    if address.scheme in ("", "file"):
        return LocalStorage(Path(url2pathname(address.path)).resolve())
    return ObjectStorage(url, data_dir)


def _flush(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
