"""Runs an evaluation."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import undefer

from app.backend import Backend
from app.children import report_progress
from app.outcomes import Outcome
from app.tables import Dataset, Encoder, FittedModel, Job, ModelFile, Policy, RiskRow
from app.tasks import Lease
from fde.archive import FORMAT_VERSION
from fde.evaluation import evaluate
from fde.logs.transitions import Transitions


class StoredCheckpoints:
    def __init__(self, backend: Backend, job_id: str) -> None:
        self._backend, self._key = backend, f"jobs/{job_id}/checkpoint"
        self._saved_at = time.monotonic()

    def load(self) -> bytes | None:
        with self._backend.storage.reading(self._key) as path:
            return path.read_bytes() if path.exists() else None

    def is_due(self) -> bool:
        return time.monotonic() - self._saved_at > self._backend.settings.checkpoint_seconds

    def save(self, state: bytes) -> None:
        with self._backend.storage.writing(self._key) as path:
            path.write_bytes(state)
        self._saved_at = time.monotonic()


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


def run_job(backend: Backend, lease: Lease) -> Outcome:
    with backend.database.reading() as session:
        job = session.get_one(Job, lease.id, options=[undefer(Job.policy)])
    with open_log(backend, job.dataset_id) as log:
        evaluation = evaluate(
            log,
            job.policy,
            policy_file=model_file(backend, Policy, job.policy_id),
            encoder=model_file(backend, Encoder, job.encoder_id),
            progress=report_progress,
            checkpoints=StoredCheckpoints(backend, job.id),
            **job.spec,
        )
    model = {"job_id": job.id, "format_version": FORMAT_VERSION, "parameters": evaluation.to_bytes()}
    risks = [
        row | {"job_id": job.id} for row in evaluation.risk_table().with_row_index("position").to_dicts()
    ]
    return Outcome(
        {"result": evaluation.result.model_dump(mode="json"), "progress": 1.0},
        {FittedModel.__tablename__: [model], RiskRow.__tablename__: risks},
    )
