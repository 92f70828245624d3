from typing import Annotated, Any

from anyio import to_thread
from fastapi import Form, UploadFile
from sqlalchemy.orm import Session

from app import tasks
from app.broker import QUICK
from app.database import after_commit
from app.routes import uploads
from app.routes.common import Caller, Calling, IdempotencyKey, PathId, Wait, add_standard_routes, make_router
from app.tables import Dataset, Job
from fde.specs.base import parse
from fde.specs.dataset import DATASET_SPEC, DatasetSpec
from fde.specs.resources import DatasetView

router = make_router("/v1/datasets", "datasets")


def _start(
    caller: Caller, session: Session, dataset: Dataset, spec: DatasetSpec, upload: uploads.Upload
) -> None:
    dataset.status, dataset.spec = "processing", spec.as_given()
    dataset.upload_key, dataset.filename, dataset.sha256 = upload.key, upload.filename, upload.sha256
    tasks.enqueue(caller.backend, session, dataset, QUICK)
    upload.is_kept = True


@router.post("", status_code=201, response_model=DatasetView)
async def upload_a_log(
    caller: Calling,
    file: UploadFile,
    spec: Annotated[str | UploadFile | None, Form(description="A DatasetSpec, as JSON.")] = None,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Any:
    def create() -> str:
        parsed = parse(DATASET_SPEC, uploads.spec_text(spec))
        with uploads.stored(caller, file) as upload:
            return caller.create(
                Dataset,
                idempotency_key,
                [parsed, upload.sha256],
                lambda session, dataset: _start(caller, session, dataset, parsed, upload),
            )

    return await caller.settled(Dataset, await to_thread.run_sync(create), wait)


@router.post("/{id}/reread", status_code=201, response_model=DatasetView)
async def read_again(
    caller: Calling,
    source_id: PathId,
    spec: DatasetSpec,
    wait: Wait = 0,
    idempotency_key: IdempotencyKey = None,
) -> Any:
    """Makes a new dataset from the same upload, even if its first reading failed."""

    def build(session: Session, dataset: Dataset) -> None:
        source = caller.find(session, Dataset, source_id, lock=True)
        _start(
            caller, session, dataset, spec, uploads.Upload(source.upload_key, source.filename, source.sha256)
        )

    dataset_id = await to_thread.run_sync(caller.create, Dataset, idempotency_key, [spec, source_id], build)
    return await caller.settled(Dataset, dataset_id, wait)


def _before_delete(caller: Caller, session: Session, dataset: Dataset) -> None:
    uploads.require_unused(session, Job.dataset_id == dataset.id)
    after_commit(session, lambda: uploads.discard_unless_named(caller, dataset.upload_key))


add_standard_routes(router, Dataset, DatasetView, _before_delete)
