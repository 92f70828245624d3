"""Runs an evaluation."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import undefer

from app.backend import Backend
from app.children import report_progress
from app.outcomes import Outcome
from app.replicates import HandedOut
from app.tables import Dataset, Encoder, FittedModel, Job, ModelFile, Policy, RiskRow
from app.tasks import Lease
from app.work.checkpoints import PausedError, StoredCheckpoints
from fde.archive import FORMAT_VERSION
from fde.evaluation import evaluate
from fde.logs.transitions import Transitions


@contextmanager
def open_log(backend: Backend, dataset_id: str) -> Iterator[Transitions]:
    with backend.database.reading() as session:
        key = session.get_one(Dataset, dataset_id).data_key
    with backend.storage.reading(key or "") as folder:
        yield Transitions.load(folder)


def model_file(backend: Backend, table: type[ModelFile], resource_id: str | None) -> bytes | None:
    with backend.database.reading() as session:
        key = resource_id and session.get_one(table, resource_id).upload_key
    return backend.storage.read_bytes(key) if key else None


def run_job(backend: Backend, lease: Lease) -> Outcome | HandedOut:
    """A part of a job's replicates runs this too, from the job's checkpoint."""
    with backend.database.reading() as session:
        job = session.get_one(Job, lease.resource_id, options=[undefer(Job.policy)])
    with open_log(backend, job.dataset_id) as log:
        try:
            evaluation = evaluate(
                log,
                job.policy,
                policy_file=model_file(backend, Policy, job.policy_id),
                encoder=model_file(backend, Encoder, job.encoder_id),
                progress=report_progress,
                checkpoints=StoredCheckpoints(backend, lease),
                **job.spec,
            )
        except PausedError as pause:
            return HandedOut(pause.parts)
    model = {"job_id": job.id, "format_version": FORMAT_VERSION, "parameters": evaluation.to_bytes()}
    risks = [
        row | {"job_id": job.id} for row in evaluation.risk_table().with_row_index("position").to_dicts()
    ]
    return Outcome(
        {"result": evaluation.result.model_dump(mode="json"), "progress": 1.0},
        {FittedModel.__tablename__: [model], RiskRow.__tablename__: risks},
    )
