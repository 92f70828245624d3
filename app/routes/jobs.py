from collections.abc import AsyncIterable
from typing import Annotated, Any

from anyio import to_thread
from fastapi import Depends
from fastapi.sse import EventSourceResponse
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app import tasks
from app.broker import CPU, GPU, QUICK
from app.comparisons import job_settled
from app.routes.common import Caller, Calling, IdempotencyKey, PathId, Wait, add_standard_routes, make_router
from app.routes.policies import policy_of
from app.tables import UNSETTLED, Dataset, Encoder, Job, Policy, Report, Task
from fde.errors import FdeError
from fde.planning import plan
from fde.specs.dataset import DatasetSummary
from fde.specs.job import JobSettings
from fde.specs.query import Result
from fde.specs.resources import JobRequest, JobView

EVENT_SECONDS = 0.5
# Replicates of more rows than this, in all, take long enough to hold up uploads.
QUICK_REPLICATE_ROWS = 10**7

router = make_router("/v1/jobs", "jobs")


def start_job(caller: Caller, session: Session, job: Job, request: JobRequest) -> None:
    service = caller.backend.settings
    waiting = session.scalar(
        select(func.count()).where(Task.project_id == caller.project, Task.kind == Job.noun)
    )
    if (waiting or 0) >= service.max_queued_jobs:
        raise FdeError(
            "too_many_jobs", f"{waiting:,} jobs are unfinished, which is the limit. Try again later.", 429
        )
    dataset = caller.find_ready(session, Dataset, request.dataset_id, lock=True)
    job.policy = policy_of(caller, session, request, lock=True)
    job.spec = request.model_dump(mode="json", include=set(JobSettings.model_fields))
    if request.policy_id:
        job.policy_sha256 = caller.find(session, Policy, request.policy_id).sha256
    if request.encoder_id:
        encoder = caller.find_ready(session, Encoder, request.encoder_id, lock=True)
        job.encoder_id, job.encoder_sha256 = encoder.id, encoder.sha256
    summary = DatasetSummary.model_validate(dataset.summary)
    planned = plan(JobSettings(**job.spec), summary, job.policy["kind"], has_encoder=bool(job.encoder_id))
    job.status, job.policy_id = "queued", request.policy_id
    job.dataset_id, job.dataset_sha256 = dataset.id, dataset.sha256
    queue = CPU if planned.replicates * summary.rows > QUICK_REPLICATE_ROWS else QUICK
    if planned.model.kind == "neural":
        queue = GPU if service.gpu_queue else CPU
    tasks.enqueue(caller.backend, session, job, queue)


@router.post("", status_code=202, response_model=JobView)
async def evaluate_a_policy(
    caller: Calling, request: JobRequest, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> Any:
    job_id = await to_thread.run_sync(
        caller.create,
        Job,
        idempotency_key,
        request,
        lambda session, job: start_job(caller, session, job, request),
    )
    return await caller.settled(Job, job_id, wait)


@router.post("/{id}/cancel", response_model=JobView)
def cancel_a_job(caller: Calling, job_id: PathId) -> Any:
    """A job that has already settled stays as it is."""
    with caller.backend.database.writing() as session:
        was_unfinished = tasks.withdraw(session, job_id)
        job = caller.find(session, Job, job_id)
        if was_unfinished:
            tasks.settle(job, "cancelled")
            job_settled(caller.backend, session, job)
    return job


@router.get("/{id}/result", response_model=Result)
def read_the_result(caller: Calling, job_id: PathId) -> Any:
    with caller.backend.database.reading() as session:
        return caller.find_ready(session, Job, job_id).result


async def _job(caller: Calling, job_id: PathId) -> Job:
    return await caller.settled(Job, job_id, 0)


@router.get("/{id}/events", response_class=EventSourceResponse)
async def follow_a_job(caller: Calling, job: Annotated[Job, Depends(_job)]) -> AsyncIterable[JobView]:
    """The job as it stands, twice a second until it settles."""
    yield JobView.model_validate(job)
    while job.status in UNSETTLED:
        job = await caller.settled(Job, job.id, EVENT_SECONDS)
        yield JobView.model_validate(job)


def _before_delete(caller: Caller, session: Session, job: Job) -> None:
    for report_id in session.scalars(select(Report.id).where(Report.job_id == job.id)):
        tasks.withdraw(session, report_id)
    job_settled(caller.backend, session, job)


add_standard_routes(router, Job, JobView, _before_delete)
