"""A file that tells how much of it has been sent."""

import io
from pathlib import Path

from fde.progress import OnProgress


class WatchedFile(io.FileIO):
    def __init__(self, path: Path, report: OnProgress) -> None:
        super().__init__(path)
        self._size, self._report = max(1, path.stat().st_size), report

    def read(self, size: int | None = -1, /) -> bytes:
        self._report("Uploading", self.tell() / self._size)
        return super().read(size)
