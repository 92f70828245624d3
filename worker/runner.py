"""Takes one task from its claim to its outcome."""

import threading
import time
from dataclasses import dataclass

import structlog
from sqlalchemy import func, update
from sqlalchemy.exc import SQLAlchemyError

from app import replicates, tasks
from app.backend import Backend
from app.children import Child, CrashedError
from app.comparisons import job_settled
from app.failures import UNAVAILABLE, as_error
from app.outcomes import Outcome
from app.replicates import HandedOut
from app.tables import Comparison, Dataset, Encoder, Job, Policy, Report, Resource, now
from app.tasks import Lease
from fde.errors import FdeError
from worker.leftovers import remove_leftovers

MOST_CRASHES = 3
# Lost leases are rarely the task's fault, but one that takes its whole worker down must end too.
MOST_ATTEMPTS = 100
RETRY_SECONDS = 1


@dataclass(frozen=True)
class Kind:
    table: type[Resource]
    function: str
    success: str = "ready"


KINDS = {
    kind.table.noun: kind
    for kind in (
        Kind(Dataset, "app.work.ingest:read_dataset"),
        Kind(Policy, "app.work.ingest:check_policy"),
        Kind(Job, "app.work.jobs:run_job", "succeeded"),
        Kind(Encoder, "app.work.ingest:check_encoder"),
        Kind(Report, "app.work.measures:write_report"),
        Kind(Comparison, "app.work.measures:rank_policies", "succeeded"),
    )
}
KINDS[replicates.KIND] = KINDS[Job.noun]


class InterruptedWorkError(Exception):
    """The worker is stopping, or the task is no longer this attempt's."""


class Runner:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.stopping = threading.Event()
        self.running: set[Lease] = set()

    def run(self, task_id: str) -> None:
        if self.stopping.is_set():
            return
        try:
            with self.backend.database.writing() as session:
                if (lease := tasks.claim(session, task_id, self.backend.settings.lease_seconds)) is None:
                    return
                started = func.coalesce(Job.started_at, now())
                session.execute(
                    update(Job).where(Job.id == task_id).values(status="running", started_at=started)
                )
            self._attempt(lease)
        except Exception as error:  # The lease runs out, and the task is sent again.
            as_error(error)

    def _attempt(self, lease: Lease) -> None:
        start = time.monotonic()
        self.running.add(lease)
        try:
            ending = self._settle(lease, self._work(lease))
        except InterruptedWorkError:
            ending = self._release(lease, crashed=False)
        except CrashedError:
            error = FdeError(
                "crashed", f"The work crashed {MOST_CRASHES} times, perhaps for lack of memory.", 500
            )
            is_last = lease.crashes + 1 >= MOST_CRASHES
            ending = self._settle(lease, error) if is_last else self._release(lease, crashed=True)
        except Exception as cause:
            error = as_error(cause)
            if error.code == UNAVAILABLE and lease.attempt < MOST_ATTEMPTS:
                self.stopping.wait(RETRY_SECONDS * lease.attempt**0.5)
                ending = self._release(lease, crashed=False)
            else:
                ending = self._settle(lease, error)
        finally:
            self.running.discard(lease)
        remove_leftovers(self.backend, KINDS[lease.kind].table, lease)
        seconds = round(time.monotonic() - start, 3)
        structlog.get_logger().info(
            "task", kind=lease.kind, id=lease.id, attempt=lease.attempt, ending=ending, seconds=seconds
        )

    def _work(self, lease: Lease) -> Outcome | HandedOut:
        if lease.attempt > MOST_ATTEMPTS:
            raise FdeError("crashed", f"The work lost its worker {MOST_ATTEMPTS} times.", 500)
        settings = self.backend.settings
        is_check = lease.kind in (Policy.noun, Encoder.noun)
        child = Child(self.backend)
        try:
            outcome: Outcome | HandedOut = child.call(
                KINDS[lease.kind].function,
                lease,
                seconds=settings.check_seconds if is_check else settings.task_seconds,
                tick=lambda progress: self._renew(lease, progress),
            )
            return outcome
        finally:
            child.kill()

    def _renew(self, lease: Lease, progress: float) -> None:
        if self.stopping.is_set():
            raise InterruptedWorkError
        try:
            with self.backend.database.writing() as session:
                if not tasks.renew(session, lease, self.backend.settings.lease_seconds):
                    raise InterruptedWorkError
                behind = update(Job).where(Job.id == lease.id, Job.progress < progress)
                session.execute(behind.values(progress=progress))
        except SQLAlchemyError as error:
            # The work goes on while the database is away. If another takes over, we learn it later.
            as_error(error)

    def _release(self, lease: Lease, crashed: bool) -> str:
        with self.backend.database.writing() as session:
            if not tasks.release(self.backend, session, lease, crashed):
                return "withdrawn"
            session.execute(update(Job).where(Job.id == lease.id).values(status="queued"))
        return "crashed" if crashed else "released"

    def _settle(self, lease: Lease, outcome: Outcome | HandedOut | FdeError) -> str:
        kind = KINDS[lease.kind]
        with self.backend.database.writing() as session:
            if lease.kind == replicates.KIND:
                return "done" if replicates.finish_part(self.backend, session, lease) else "withdrawn"
            if isinstance(outcome, HandedOut):
                return (
                    "waiting"
                    if replicates.hand_out(self.backend, session, lease, outcome.parts)
                    else "withdrawn"
                )
            if not tasks.finish(session, lease):
                return "withdrawn"
            resource = session.get_one(kind.table, lease.id)
            if isinstance(outcome, FdeError):
                tasks.settle(resource, "failed", outcome)
            else:
                outcome.record(session, resource)
                tasks.settle(resource, kind.success)
            if isinstance(resource, Job):
                job_settled(self.backend, session, resource)
        return resource.status
