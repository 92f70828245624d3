"""Prometheus metrics. Work is counted from SQL, so any one API process reports for all workers."""

from prometheus_client import CollectorRegistry, Gauge, Histogram, generate_latest
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.tables import Job, Task

METHODS = {"GET", "POST", "DELETE"}

_registry = CollectorRegistry()
_requests = Histogram(
    "fde_request_seconds", "Time to answer", ["method", "route", "status"], registry=_registry
)


def observe(method: str, route: str, status: int, seconds: float) -> None:
    _requests.labels(method if method in METHODS else "other", route, status).observe(seconds)


def render(session: Session, project: str) -> bytes:
    work = CollectorRegistry()
    jobs = Gauge("fde_jobs", "Jobs by status", ["status"], registry=work)
    for status, count in session.execute(
        select(Job.status, func.count()).where(Job.project_id == project).group_by(Job.status)
    ):
        jobs.labels(status).set(count)
    tasks = Gauge("fde_tasks", "Unfinished tasks by queue", ["queue"], registry=work)
    for queue, count in session.execute(
        select(Task.queue, func.count()).where(Task.project_id == project).group_by(Task.queue)
    ):
        tasks.labels(queue).set(count)
    return generate_latest(_registry) + generate_latest(work)
