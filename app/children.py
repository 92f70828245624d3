"""Child processes, in which everything that touches users' files or models runs.

A child can be killed at any moment, which gives cancellation and limits on time and memory.
"""

import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import psutil

from app.backend import Backend
from app.failures import as_error
from app.scratch import scratch_folder
from app.settings import Settings
from fde.errors import FdeError

TICK_SECONDS = 0.5
REMEDY = "Ask for less, or have the server's limit raised."
_context = multiprocessing.get_context("forkserver")


class CrashedError(Exception):
    """The child died without an answer."""


def start_fork_server(settings: Settings) -> None:
    """The server imports torch once and never computes, so that forking from it is safe."""
    # A fixed thread count makes a second attempt give the same result.
    os.environ.update(
        dict.fromkeys(
            ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(settings.job_threads)
        )
    )
    # A child's temporary folder goes with it, and compiling again would take many seconds.
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(settings.data_dir / "compiled"))
    # Otherwise an app.py in the working folder would be imported in place of this package.
    os.environ["PYTHONSAFEPATH"] = "1"
    _context.set_forkserver_preload(["app.work.preload"])
    first = _context.Process(target=int)
    first.start()
    first.join()


class Child:
    def __init__(self, backend: Backend) -> None:
        self._memory_limit = backend.settings.memory_bytes
        self._pipe, far_end = _context.Pipe()
        self._progress = _context.RawValue("d", 0.0)
        # The parent owns the child's temporary files, so that killing it leaves no user's data behind.
        self._cleanup = ExitStack()
        scratch = self._cleanup.enter_context(scratch_folder(backend.storage.scratch))
        self._process = _context.Process(
            target=_serve, args=(far_end, backend, self._progress, scratch), daemon=True
        )
        self._process.start()
        far_end.close()

    @property
    def is_alive(self) -> bool:
        return self._process.is_alive()

    def call(
        self, name: str, *arguments: Any, seconds: float, tick: Callable[[float], None] | None = None
    ) -> Any:
        """Runs the function `name` on (backend, *arguments). `tick` gets its progress, and may raise."""
        deadline = time.monotonic() + seconds
        try:
            self._pipe.send((name, arguments))
            while not self._pipe.poll(TICK_SECONDS):
                self._enforce_limits(deadline, seconds)
                if tick is not None:
                    tick(self._progress.value)
            answer = self._pipe.recv()
        except BaseException as error:
            self.kill()
            if isinstance(error, EOFError | ConnectionError):
                raise CrashedError from None
            raise
        if isinstance(answer, FdeError):
            raise answer
        return answer

    def _enforce_limits(self, deadline: float, seconds: float) -> None:
        if time.monotonic() > deadline:
            raise FdeError(
                "time_limit", f"The work was stopped at its limit of {seconds:g} seconds. {REMEDY}"
            )
        with suppress(psutil.NoSuchProcess):
            memory = psutil.Process(self._process.pid).memory_info()
            # Pages of mapped files can be given back, so they do not count.
            if memory.rss - getattr(memory, "shared", 0) > self._memory_limit:
                raise FdeError(
                    "memory_limit",
                    f"The work was stopped at its limit of {self._memory_limit:,} bytes. {REMEDY}",
                )

    def kill(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()
        self._cleanup.close()


_progress: Any = None


def report_progress(share: float) -> None:
    """For use inside a child."""
    _progress.value = share


def _serve(pipe: Connection, backend: Backend, progress: Any, scratch: Path) -> None:
    global _progress
    _progress = progress
    backend.storage.scratch, tempfile.tempdir = scratch, str(scratch)
    # A signal to the whole group is for the parent, which then hands the task back.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(EOFError):
        while True:
            name, arguments = pipe.recv()
            try:
                answer = resolve_name(name)(backend, *arguments)
            except BaseException as error:  # A panic in a Rust library is no Exception.
                answer = as_error(error)
            pipe.send(answer)


def _exit_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)
