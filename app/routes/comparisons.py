from typing import Any

from anyio import to_thread
from sqlalchemy.orm import Session

from app.routes.common import Calling, IdempotencyKey, Wait, add_standard_routes, make_router
from app.routes.jobs import start_job
from app.tables import Comparison, Dataset, Job, new_id
from fde.errors import FdeError
from fde.specs.resources import ComparisonRequest, ComparisonView, JobRequest

router = make_router("/v1/comparisons", "comparisons")


@router.post("", status_code=202, response_model=ComparisonView)
async def compare_policies(
    caller: Calling, request: ComparisonRequest, wait: Wait = 0, idempotency_key: IdempotencyKey = None
) -> Any:
    """Runs a job for each policy, all on the same resamples. The jobs outlive the comparison."""

    def build(session: Session, comparison: Comparison) -> None:
        summary = caller.find_ready(session, Dataset, request.dataset_id).summary or {}
        if len(summary["reward_names"]) > 1:
            raise FdeError("invalid_job", "Vector returns have no single order. Map one reward column.")
        shared = {name: value for name, value in request if name not in ("policies", "rank_by")}
        jobs = [
            Job(id=new_id(), project_id=caller.project, comparison_id=comparison.id) for _ in request.policies
        ]
        for job, policy in zip(jobs, request.policies, strict=True):
            named = {"policy_id" if isinstance(policy, str) else "policy": policy}
            start_job(caller, session, job, JobRequest.model_validate(shared | named))
            session.add(job)
        comparison.status, comparison.job_ids = "running", [job.id for job in jobs]
        comparison.spec = request.as_given() | {"replicates": request.replicates}

    comparison_id = await to_thread.run_sync(caller.create, Comparison, idempotency_key, request, build)
    return await caller.settled(Comparison, comparison_id, wait)


add_standard_routes(router, Comparison, ComparisonView)
