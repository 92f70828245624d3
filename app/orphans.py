"""Stored files that no row names. A crash between a file's write and its row's leaves them."""

import time

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.backend import Backend
from app.tables import Base, Dataset

# An upload is stored before its row is written.
GRACE_SECONDS = 3600

_UPLOAD_KEYS = [table.c.upload_key for table in Base.metadata.sorted_tables if "upload_key" in table.c]


def is_named(session: Session, upload_key: str) -> bool:
    return any(session.scalar(select(key).where(key == upload_key).limit(1)) for key in _UPLOAD_KEYS)


def find(backend: Backend) -> list[str]:
    stored = backend.storage.prefixes("uploads") + backend.storage.prefixes("datasets")
    with backend.database.reading() as session:
        named = {f"datasets/{dataset_id}" for dataset_id in session.scalars(select(Dataset.id))}
        for column in _UPLOAD_KEYS:
            named |= {key.rpartition("/")[0] for key in session.scalars(select(column)) if key}
    # Ids start with their time of creation.
    newest = f"{int((time.time() - GRACE_SECONDS) * 1e6):014x}"
    return sorted(prefix for prefix in set(stored) - named if prefix.partition("/")[2] < newest)
