from typing import Any

from anyio import to_thread
from sqlalchemy import select
from sqlalchemy.orm import Session

from app import tasks
from app.broker import QUICK
from app.routes.common import Calling, IdempotencyKey, PathId, Wait, add_standard_routes, make_router
from app.tables import Dataset, Job, Report
from fde.specs.report import ReportSpec
from fde.specs.resources import Page, ReportView

router = make_router("/v1/w1-reports", "reports")
job_router = make_router("/v1/jobs/{id}/w1-reports", "reports")


@job_router.post("", status_code=201, response_model=ReportView)
async def measure_a_job(
    caller: Calling, job_id: PathId, spec: ReportSpec, wait: Wait = 10, idempotency_key: IdempotencyKey = None
) -> Any:
    """Most reports take moments, so by default the reply waits for them."""

    def build(session: Session, report: Report) -> None:
        caller.find_ready(session, Job, job_id, lock=True)
        if spec.job_id:
            caller.find_ready(session, Job, spec.job_id)
        if spec.dataset_id:
            caller.find_ready(session, Dataset, spec.dataset_id)
        report.status, report.job_id, report.request = "processing", job_id, spec.model_dump(mode="json")
        report.spec = spec.model_dump(mode="json", exclude={"states", "actions", "returns"})
        tasks.enqueue(caller.backend, session, report, QUICK)

    report_id = await to_thread.run_sync(caller.create, Report, idempotency_key, [job_id, spec], build)
    return await caller.settled(Report, report_id, wait)


@job_router.get("", response_model=Page[ReportView])
def list_a_jobs_reports(caller: Calling, job_id: PathId) -> Any:
    with caller.backend.database.reading() as session:
        caller.find(session, Job, job_id)
        reports = session.scalars(select(Report).where(Report.job_id == job_id).order_by(Report.id.desc()))
        return {"items": reports.all(), "next_cursor": None}


add_standard_routes(router, Report, ReportView)
