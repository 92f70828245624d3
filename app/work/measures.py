"""Work on finished jobs: reports and rankings."""

from sqlalchemy.exc import NoResultFound
from sqlalchemy.orm import undefer

from app.backend import Backend
from app.outcomes import Outcome
from app.tables import Comparison, Job, Report
from app.tasks import Lease
from app.work.jobs import open_log
from app.work.queries import load_evaluation
from fde import reports
from fde.errors import FdeError, Problem
from fde.specs.comparison import Standing
from fde.specs.report import ReportSpec
from fde.specs.resources import ComparisonRequest
from fde.trust.ranking import rank


def write_report(backend: Backend, lease: Lease) -> Outcome:
    with backend.database.reading() as session:
        row = session.get_one(Report, lease.id, options=[undefer(Report.request)])
    spec, evaluation = ReportSpec.model_validate(row.request), load_evaluation(backend, row.job_id)
    if spec.job_id:
        report = reports.against_job(evaluation, load_evaluation(backend, spec.job_id), spec)
    elif spec.dataset_id:
        try:
            with open_log(backend, spec.dataset_id) as log:
                report = reports.against_episodes(evaluation, log, spec)
        except NoResultFound:
            raise FdeError("not_found", f"The dataset {spec.dataset_id} has been deleted.", 404) from None
    else:
        report = reports.against_samples(evaluation, spec)
    return Outcome({"report": report.model_dump(mode="json")})


def rank_policies(backend: Backend, lease: Lease) -> Outcome:
    with backend.database.reading() as session:
        comparison = session.get_one(Comparison, lease.id)
        jobs = [session.get(Job, job_id) for job_id in comparison.job_ids]
    succeeded = {place: job.id for place, job in enumerate(jobs) if job and job.status == "succeeded"}
    evaluations = {place: load_evaluation(backend, job_id) for place, job_id in succeeded.items()}
    standings = rank(evaluations, ComparisonRequest.model_validate(comparison.spec).rank_by)
    standings += [
        Standing(policy=place, error=_why_unranked(job))
        for place, job in enumerate(jobs)
        if place not in succeeded
    ]
    for standing in standings:
        standing.job_id = comparison.job_ids[standing.policy]
    return Outcome({"ranking": [standing.model_dump(mode="json") for standing in standings]})


def _why_unranked(job: Job | None) -> Problem:
    if job is not None and job.error is not None:
        return Problem.model_validate(job.error)
    return FdeError("cancelled", "This policy's job was cancelled or deleted.", 409).problem
