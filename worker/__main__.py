"""A Celery worker for one queue. `fde worker` and `fde serve` start these."""

import os
import signal
import sys
import threading

from celery import signals

from app.backend import Backend
from app.broker import RUN_TASK
from app.children import start_fork_server
from app.logs import configure_logging
from app.settings import Settings
from worker.reconciler import reconcile
from worker.runner import Runner


def _stop_with_supervisor() -> None:
    # The supervisor holds the other end of this pipe, so it closes however the supervisor dies.
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main(queue: str) -> None:
    configure_logging()
    backend = Backend(Settings())
    start_fork_server(backend.settings)
    runner, celery = Runner(backend), backend.broker.celery

    @celery.task(name=RUN_TASK)  # type: ignore[untyped-decorator]
    def run(task_id: str) -> None:
        runner.run(task_id)

    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_shutting_down.connect(lambda **_: runner.stopping.set(), weak=False)
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    threading.Thread(target=reconcile, args=(runner, queue), daemon=True).start()
    celery.Worker(
        hostname=f"{queue}-{os.getpid()}@%h",
        queues=[queue],
        pool_cls="threads",
        concurrency=backend.settings.concurrency,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        quiet=True,
        redirect_stdouts=False,
    ).start()


if __name__ == "__main__":
    main(sys.argv[1])
