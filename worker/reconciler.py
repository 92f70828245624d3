"""Sends again what was lost, and removes what interrupted work left behind."""

import time

from sqlalchemy import select

from app import tasks
from app.backend import Backend
from app.failures import as_error
from app.scratch import remove_abandoned
from app.tables import Task
from worker.runner import Runner

ROUND_SECONDS = 1
SWEEP_SECONDS = 60


def reconcile(runner: Runner, queue: str) -> None:
    backend, swept_at = runner.backend, 0.0
    while not runner.stopping.wait(ROUND_SECONDS):
        try:
            # A busy worker sends nothing, so a long backlog does not flood the broker.
            if (idle := backend.settings.concurrency - len(runner.running)) > 0:
                tasks.resend_stale(backend, queue, idle)
            if time.time() - swept_at > SWEEP_SECONDS:
                swept_at = time.time()
                sweep(backend)
        except Exception as error:  # Whatever is down may be back by the next round.
            as_error(error)


def sweep(backend: Backend) -> None:
    """Only checkpoints and scratch files: with the wrong database, every upload would look orphaned."""
    storage = backend.storage
    remove_abandoned(storage.scratch)
    backend.broker.forget_delivered()
    checkpoints = storage.prefixes("jobs")
    with backend.database.reading() as session:
        needed = {f"jobs/{task_id}" for task_id in session.scalars(select(Task.id))}
    for prefix in set(checkpoints) - needed:
        storage.delete(prefix)
