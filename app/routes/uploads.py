"""Receives a multipart form's file and spec."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from fastapi import UploadFile
from sqlalchemy import ColumnElement, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from app import orphans
from app.routes.common import Caller
from app.tables import UNSETTLED, Job, new_id
from fde.errors import FdeError
from fde.limits import require_within

CHUNK_BYTES = 2**20
MOST_SPEC_BYTES = 64 * 2**20


@dataclass
class Upload:
    key: str
    filename: str
    sha256: str
    is_kept: bool = False


@contextmanager
def stored(caller: Caller, file: UploadFile) -> Iterator[Upload]:
    """Stores the file before any row names it, and removes it again unless one comes to."""
    storage, digest = caller.backend.storage, hashlib.sha256()
    key = f"uploads/{new_id()}/file"
    with storage.writing(key) as path, path.open("wb") as copy:
        while chunk := file.file.read(CHUNK_BYTES):
            digest.update(chunk)
            copy.write(chunk)
    name = "".join(filter(str.isprintable, file.filename or ""))[:255]
    upload = Upload(key, name, digest.hexdigest())
    try:
        yield upload
    finally:
        if upload.is_kept:
            # Its row's commit may still have failed. While that cannot be known, the file stays.
            with suppress(SQLAlchemyError):
                discard_unless_named(caller, key)
        else:
            discard(caller, key)


def discard_unless_named(caller: Caller, key: str) -> None:
    with caller.backend.database.reading() as session:
        is_named = orphans.is_named(session, key)
    if not is_named:
        discard(caller, key)


def discard(caller: Caller, key: str) -> None:
    caller.backend.storage.delete(key.rpartition("/")[0])


def spec_text(spec: str | UploadFile | None) -> str | bytes:
    """A spec may come as text or, as curl -F spec=@spec.json sends it, as a file."""
    if spec is None or isinstance(spec, str):
        return spec or "{}"
    require_within(spec.size or 0, MOST_SPEC_BYTES, "bytes in a spec")
    return spec.file.read()


def require_unused(session: Session, uses_it: ColumnElement[bool]) -> None:
    if job_id := session.scalar(select(Job.id).where(uses_it, Job.status.in_(UNSETTLED)).limit(1)):
        raise FdeError("in_use", f"The job {job_id} still needs it. Wait for that job, or cancel it.", 409)
