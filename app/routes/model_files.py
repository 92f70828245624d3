"""What policies and encoders share: a spec, and perhaps a file that a worker checks."""

from collections.abc import Callable
from contextlib import nullcontext

from fastapi import UploadFile
from sqlalchemy.orm import InstrumentedAttribute, Session

from app import tasks
from app.broker import QUICK
from app.database import after_commit
from app.routes import uploads
from app.routes.common import Caller
from app.tables import Json, ModelFile
from fde import limits


def create(
    caller: Caller, table: type[ModelFile], spec: Json, file: UploadFile | None, key: str | None
) -> str:
    limits.require_within((file and file.size) or 0, limits.POLICY_BYTES, f"bytes in a {table.noun}'s file")
    with nullcontext() if file is None else uploads.stored(caller, file) as upload:

        def build(session: Session, row: ModelFile) -> None:
            row.spec = spec
            if upload is None:
                return tasks.settle(row, "ready")
            row.status, row.upload_key = "processing", upload.key
            row.filename, row.sha256 = upload.filename, upload.sha256
            tasks.enqueue(caller.backend, session, row, QUICK)
            upload.is_kept = True

        return caller.create(table, key, [spec, upload and upload.sha256], build)


def before_delete(
    job_column: InstrumentedAttribute[str | None],
) -> Callable[[Caller, Session, ModelFile], None]:
    def check(caller: Caller, session: Session, row: ModelFile) -> None:
        uploads.require_unused(session, job_column == row.id)
        if (key := row.upload_key) is not None:
            after_commit(session, lambda: uploads.discard(caller, key))

    return check
