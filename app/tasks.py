"""Leased tasks. Every write after a claim is conditional on its attempt number."""

import time
from dataclasses import dataclass

from sqlalchemy import ColumnElement, delete, or_, select, update
from sqlalchemy.orm import Session

from app.backend import Backend
from app.database import after_commit
from app.tables import Resource, Task, now
from fde.errors import FdeError

RESEND_SECONDS = 3
FOREVER = 1e15


@dataclass(frozen=True)
class Lease:
    id: str
    kind: str
    queue: str
    attempt: int
    crashes: int

    @property
    def resource_id(self) -> str:
        return self.id.partition(".")[0]


def parts_prefix(task_id: str) -> str:
    return f"{task_id}."


def is_part_of(task_id: str) -> ColumnElement[bool]:
    return Task.id.startswith(parts_prefix(task_id), autoescape=True)


def add(backend: Backend, session: Session, task: Task) -> None:
    task_id, queue, task.sent_at = task.id, task.queue, time.time()
    session.add(task)
    after_commit(session, lambda: backend.broker.send(task_id, queue))


def enqueue(backend: Backend, session: Session, resource: Resource, queue: str) -> None:
    add(
        backend,
        session,
        Task(id=resource.id, project_id=resource.project_id, kind=resource.noun, queue=queue),
    )


def withdraw(session: Session, task_id: str) -> bool:
    """Its worker, if it has one, stops at the next renewal. Says whether the task was still there."""
    was_there = session.scalar(delete(Task).where(Task.id == task_id).returning(Task.id)) is not None
    session.execute(delete(Task).where(is_part_of(task_id)))
    return was_there


def _is_free() -> ColumnElement[bool]:
    return or_(Task.lease_until.is_(None), Task.lease_until < time.time())


def claim(session: Session, task_id: str, seconds: float) -> Lease | None:
    row = session.execute(
        update(Task)
        .where(Task.id == task_id, _is_free())
        .values(attempt=Task.attempt + 1, lease_until=time.time() + seconds)
        .returning(Task.id, Task.kind, Task.queue, Task.attempt, Task.crashes)
    ).first()
    return None if row is None else Lease(*row)


def _update(session: Session, lease: Lease, **values: object) -> bool:
    held = update(Task).where(Task.id == lease.id, Task.attempt == lease.attempt)
    return session.scalar(held.values(**values).returning(Task.id)) is not None


def renew(session: Session, lease: Lease, seconds: float) -> bool:
    return _update(session, lease, lease_until=time.time() + seconds)


def park(session: Session, lease: Lease) -> bool:
    """Nobody can claim the task until it is released."""
    return _update(session, lease, lease_until=FOREVER)


def release(backend: Backend, session: Session, lease: Lease, crashed: bool) -> bool:
    """Hands the task back for another attempt."""
    after_commit(session, lambda: backend.broker.send(lease.id, lease.queue))
    return _update(session, lease, lease_until=None, sent_at=time.time(), crashes=lease.crashes + crashed)


def finish(session: Session, lease: Lease) -> bool:
    """Says whether this attempt may record the outcome."""
    return renew(session, lease, 0) and withdraw(session, lease.id)


def settle(resource: Resource, status: str, error: FdeError | None = None) -> None:
    resource.status, resource.finished_at = status, now()
    resource.error = None if error is None else error.problem.model_dump()


def resend_stale(backend: Backend, queue: str, most: int) -> None:
    """Sends the oldest tasks that nobody holds: their message, or their worker, may be lost."""
    stale = Task.queue == queue, _is_free(), Task.sent_at < time.time() - RESEND_SECONDS
    with backend.database.reading() as session:
        ids = session.scalars(select(Task.id).where(*stale).order_by(Task.id).limit(most)).all()
    for task_id in ids:
        with backend.database.writing() as session:
            session.execute(update(Task).where(Task.id == task_id).values(sent_at=time.time()))
        backend.broker.send(task_id, queue)
