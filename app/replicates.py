"""A job hands slow replicates out as tasks, and waits without holding a worker: the last one wakes it."""

from dataclasses import dataclass

from sqlalchemy import func, select, update
from sqlalchemy.orm import Session

from app import tasks
from app.backend import Backend
from app.tables import Job, Task
from app.tasks import Lease

KIND = "replicates"


@dataclass
class HandedOut:
    """What a job's child gives in place of an outcome."""

    parts: list[range]


def part_of(lease: Lease) -> range:
    return range(*map(int, lease.id.removeprefix(tasks.parts_prefix(lease.resource_id)).split("-")))


def hand_out(backend: Backend, session: Session, lease: Lease, parts: list[range]) -> bool:
    """Says whether the job was still this attempt's."""
    if not tasks.park(session, lease):
        return False
    project = session.get_one(Job, lease.id).project_id
    for part in parts:
        task_id = f"{tasks.parts_prefix(lease.id)}{part.start}-{part.stop}"
        tasks.add(backend, session, Task(id=task_id, project_id=project, kind=KIND, queue=lease.queue))
    return True


def finish_part(backend: Backend, session: Session, lease: Lease) -> bool:
    """One that failed counts too: the job then fits what is missing, and meets the error itself."""
    # The lock makes two parts that finish together take turns, so that one of them sees both.
    waiting = session.get(Task, lease.resource_id, with_for_update=True)
    if waiting is None or not tasks.finish(session, lease):
        return False
    left = session.scalar(select(func.count()).where(tasks.is_part_of(waiting.id))) or 0
    progress = Job.progress + (0.99 - Job.progress) / (left + 1)
    session.execute(update(Job).where(Job.id == waiting.id).values(progress=progress))
    if not left:
        parked = Lease(waiting.id, waiting.kind, waiting.queue, waiting.attempt, waiting.crashes)
        tasks.release(backend, session, parked, crashed=False)
    return True
