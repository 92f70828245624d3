"""A network's state and its finished replicates, kept where every worker can read them."""

import math
import time
from collections.abc import Callable

from app import replicates
from app.backend import Backend
from app.tasks import Lease

MOST_PARTS = 32


class PausedError(Exception):
    """This task's share of the fit is done. With `parts`, other tasks are to take those replicates."""

    def __init__(self, parts: list[range]) -> None:
        self.parts = parts


class StoredCheckpoints:
    def __init__(self, backend: Backend, lease: Lease) -> None:
        self._backend, self._folder = backend, f"jobs/{lease.resource_id}"
        self._part = replicates.part_of(lease) if lease.kind == replicates.KIND else None
        self._saved_at = time.monotonic()

    def _read(self, name: str) -> bytes | None:
        with self._backend.storage.reading(f"{self._folder}/{name}") as path:
            return path.read_bytes() if path.exists() else None

    def _write(self, name: str, content: bytes) -> bytes:
        with self._backend.storage.writing(f"{self._folder}/{name}") as path:
            path.write_bytes(content)
        return content

    def load(self) -> bytes | None:
        return self._read("checkpoint")

    def is_due(self) -> bool:
        is_late = time.monotonic() - self._saved_at > self._backend.settings.checkpoint_seconds
        return is_late and self._part is None

    def save(self, state: bytes) -> None:
        self._write("checkpoint", state)
        self._saved_at = time.monotonic()

    def replicates(self, count: int, fit: Callable[[int], bytes], state: Callable[[], bytes]) -> list[bytes]:
        def kept(number: int) -> bytes:
            return self._read(f"{number}/replicate") or self._write(f"{number}/replicate", fit(number))

        if self._part is not None:
            for number in self._part:
                kept(number)
            raise PausedError([])
        if self._read("handed-out") is None:
            start = time.monotonic()
            self._write("0/replicate", fit(0))
            seconds = (count - 1) * (time.monotonic() - start)
            parts = min(math.floor(seconds / self._backend.settings.replicate_seconds), count - 1, MOST_PARTS)
            if parts > 1:
                self.save(state())
                self._write("handed-out", b"")
                edges = [1 + (count - 1) * part // parts for part in range(parts + 1)]
                raise PausedError(list(map(range, edges, edges[1:])))
        return [kept(number) for number in range(count)]
