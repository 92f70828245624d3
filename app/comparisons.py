"""A comparison waits for its jobs without holding a worker: the last one to settle queues the ranking."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app import tasks
from app.backend import Backend
from app.broker import QUICK
from app.tables import Comparison, Job, Task


def job_settled(backend: Backend, session: Session, job: Job) -> None:
    """To be called once the job's task is gone, in the same transaction."""
    # The lock makes two jobs that finish together take turns, so that one of them sees both.
    comparison = job.comparison_id and session.get(Comparison, job.comparison_id, with_for_update=True)
    if comparison and comparison.status == "running":
        unfinished = Task.id.in_([*comparison.job_ids, comparison.id])
        if not session.scalar(select(func.count()).where(unfinished)):
            tasks.enqueue(backend, session, comparison, QUICK)
