"""API keys. Only their hashes are stored."""

import hashlib
import re
import secrets

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.tables import ApiKey, Project, now
from fde.errors import FdeError


def _digest(secret: str) -> str:
    # The secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def create(session: Session, project: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", project):
        raise FdeError("invalid_request", "A project's name is 1 to 64 letters, digits, dots, _ or -.")
    secret = f"fde_{secrets.token_urlsafe(32)}"
    session.merge(Project(id=project))
    session.flush()
    session.add(ApiKey(project_id=project, digest=_digest(secret)))
    return secret


def revoke(session: Session, key_id: str) -> None:
    if (key := session.get(ApiKey, key_id)) is None:
        raise FdeError("not_found", f"No key has the id {key_id}. See: fde keys list", 404)
    key.revoked_at = key.revoked_at or now()


def project_of(session: Session, secret: str) -> str | None:
    return session.scalar(
        select(ApiKey.project_id).where(ApiKey.digest == _digest(secret), ApiKey.revoked_at.is_(None))
    )


def are_required(session: Session) -> bool:
    """Revoked keys count: revoking the last one must not open the server."""
    return session.scalar(select(ApiKey.id).limit(1)) is not None
