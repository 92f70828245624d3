"""The SQL schema. A change here needs a migration."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, DateTime, Double, ForeignKey, Index, LargeBinary, MetaData, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, declared_attr, mapped_column

Json = dict[str, Any]
DEFAULT_PROJECT = "default"
UNSETTLED = ("processing", "queued", "running")


def new_id() -> str:
    """Sorts by creation time, so that an id is also a cursor."""
    return f"{time.time_ns() // 1000:014x}{secrets.token_hex(9)}"


def now() -> datetime:
    return datetime.now(UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[Json] = {
        Json: JSON(none_as_null=True),  # type: ignore[dict-item]
        datetime: DateTime(timezone=True),  # type: ignore[dict-item]
        float: Double,  # type: ignore[dict-item]
    }


class Project(Base):
    __tablename__ = "projects"

    id: Mapped[str] = mapped_column(primary_key=True)


class ApiKey(Base):
    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"))
    digest: Mapped[str] = mapped_column(unique=True)
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]


class Resource(Base):
    __abstract__ = True
    noun: ClassVar[str]

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"))
    status: Mapped[str]
    error: Mapped[Json | None]
    spec: Mapped[Json]
    created_at: Mapped[datetime] = mapped_column(default=now)
    finished_at: Mapped[datetime | None]
    idempotency_key: Mapped[str | None]
    request_digest: Mapped[str | None]

    @declared_attr.directive
    def __table_args__(cls) -> tuple[Any, ...]:
        return UniqueConstraint("project_id", "idempotency_key"), Index(None, "project_id", "id")


class Dataset(Resource):
    __tablename__ = "datasets"
    noun = "dataset"

    filename: Mapped[str]
    sha256: Mapped[str]
    upload_key: Mapped[str] = mapped_column(index=True)
    """Shared by every reading of one upload."""
    data_key: Mapped[str | None]
    summary: Mapped[Json | None]


class ModelFile(Resource):
    __abstract__ = True

    filename: Mapped[str | None]
    sha256: Mapped[str | None]
    upload_key: Mapped[str | None]


class Policy(ModelFile):
    __tablename__ = "policies"
    noun = "policy"


class Encoder(ModelFile):
    __tablename__ = "encoders"
    noun = "encoder"


class Job(Resource):
    """Its dataset and policy may be deleted once it has settled: a result stands alone."""

    __tablename__ = "jobs"
    noun = "job"

    dataset_id: Mapped[str] = mapped_column(index=True)
    dataset_sha256: Mapped[str]
    policy_id: Mapped[str | None] = mapped_column(index=True)
    policy: Mapped[Json] = mapped_column(deferred=True)
    encoder_id: Mapped[str | None] = mapped_column(index=True)
    policy_sha256: Mapped[str | None]
    encoder_sha256: Mapped[str | None]
    comparison_id: Mapped[str | None]
    progress: Mapped[float] = mapped_column(default=0.0)
    started_at: Mapped[datetime | None]
    result: Mapped[Json | None] = mapped_column(deferred=True)


class Report(Resource):
    __tablename__ = "reports"
    noun = "report"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    request: Mapped[Json] = mapped_column(deferred=True)
    """The spec, with its samples."""
    report: Mapped[Json | None]


class Comparison(Resource):
    __tablename__ = "comparisons"
    noun = "comparison"

    job_ids: Mapped[list[str]] = mapped_column(JSON)
    ranking: Mapped[list[Json] | None] = mapped_column(JSON(none_as_null=True))


class FittedModel(Base):
    __tablename__ = "fitted_models"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    format_version: Mapped[int]
    parameters: Mapped[bytes] = mapped_column(LargeBinary)


class RiskRow(Base):
    __tablename__ = "risk_rows"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    state: Mapped[str]
    """JSON text, as is the action."""
    action: Mapped[str]
    component: Mapped[str]
    mean: Mapped[float | None]
    std: Mapped[float | None]
    q05: Mapped[float | None]
    q25: Mapped[float | None]
    q50: Mapped[float | None]
    q75: Mapped[float | None]
    q95: Mapped[float | None]
    cvar05: Mapped[float | None]
    unsupported_share: Mapped[float]
    hybrid: Mapped[bool]


class Task(Base):
    """Work that is still to be done. The row goes in the transaction that records its outcome."""

    __tablename__ = "tasks"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The id of the resource that it works on. A part of that work adds a dot and its name."""
    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"))
    kind: Mapped[str]
    queue: Mapped[str]
    attempt: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    sent_at: Mapped[float]
    lease_until: Mapped[float | None]
    """Seconds since 1970, as is sent_at. None while the task waits."""
