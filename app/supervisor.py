"""Keeps one worker process running for each queue, so that a long fit never holds up short work."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import structlog

from app.broker import GPU
from app.settings import Settings
from fde.errors import FdeError

STOP_SECONDS = 10


def _start(settings: Settings, queue: str) -> subprocess.Popen[bytes]:
    environment = os.environ | {f"FDE_{name.upper()}": str(value) for name, value in settings}
    # Celery warns about root because of pickled messages, and these are JSON.
    environment["PYTHONWARNINGS"] = "ignore:You're running the worker with superuser"
    # -P keeps a worker.py in the working folder from being taken for the package.
    command = [sys.executable, "-P", "-m", "worker", queue]
    # Celery prints plain text there as it stops, amid logs that are JSON.
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, env=environment)


def _require_cuda() -> None:
    # In another process, so that this one stays small and never holds the GPU.
    probe = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    if subprocess.run([sys.executable, "-P", "-c", probe]).returncode:
        raise FdeError(
            "no_gpu",
            "The gpu queue needs a CUDA device, and PyTorch sees none. Check the driver and PyTorch's "
            "build, or leave out --queue gpu and FDE_GPU_QUEUE.",
        )


@contextmanager
def workers(settings: Settings, queues: Sequence[str]) -> Iterator[None]:
    if GPU in queues:
        _require_cuda()
    processes = {queue: _start(settings, queue) for queue in dict.fromkeys(queues)}
    stopping = threading.Event()

    def restart_the_dead() -> None:
        while not stopping.wait(1):
            for queue, process in processes.items():
                if process.poll() is not None:
                    structlog.get_logger().warning("worker_restarted", queue=queue, status=process.returncode)
                    processes[queue] = _start(settings, queue)

    watcher = threading.Thread(target=restart_the_dead, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stopping.set()
        watcher.join()
        for process in processes.values():
            process.terminate()
        for process in processes.values():
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
