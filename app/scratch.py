"""Temporary folders that can be told from abandoned ones, since a killed process cleans up nothing."""

import fcntl
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

LOCK = "lock"
# A new folder is not locked yet.
GRACE_SECONDS = 30


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    with (
        TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder,
        Path(folder, LOCK).open("wb") as lock,
    ):
        # The system lets go of this however the process ends.
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield Path(folder)


def remove_abandoned(parent: Path) -> None:
    for folder in parent.iterdir():
        with suppress(OSError):
            if folder.stat().st_mtime < time.time() - GRACE_SECONDS:
                with (folder / LOCK).open("ab") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
