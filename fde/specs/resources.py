"""What the service stores, as its routes take and show it."""

from datetime import UTC, datetime
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from fde import limits
from fde.errors import Problem
from fde.specs.base import Id, Spec, State
from fde.specs.comparison import RankBy, Standing
from fde.specs.dataset import DatasetSummary
from fde.specs.job import JobSettings, Replicates
from fde.specs.policy import PolicySpec
from fde.specs.report import Report

T = TypeVar("T")

# SQLite gives times back without their zone.
Time = Annotated[datetime, AfterValidator(lambda time: time if time.tzinfo else time.replace(tzinfo=UTC))]


class Page(BaseModel, Generic[T]):
    items: list[T]
    next_cursor: str | None


class ResourceView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    status: str
    error: Problem | None
    spec: dict[str, Any]
    created_at: Time
    finished_at: Time | None


class DatasetView(ResourceView):
    status: Literal["processing", "ready", "failed"]
    filename: str
    sha256: str
    summary: DatasetSummary | None


class UploadView(ResourceView):
    """A policy, or an encoder."""

    status: Literal["processing", "ready", "failed"]
    filename: str | None
    sha256: str | None


class JobView(ResourceView):
    status: Literal["queued", "running", "succeeded", "failed", "cancelled"]
    progress: float
    dataset_id: str
    dataset_sha256: str
    policy_id: str | None
    started_at: Time | None


class PolicyOnDataset(Spec):
    dataset_id: Id
    policy_id: Id | None = None
    policy: PolicySpec | None = None

    @model_validator(mode="after")
    def _has_one_policy(self) -> Self:
        if (self.policy_id is None) == (self.policy is None):
            raise ValueError("give either policy_id or policy")
        return self


class JobRequest(JobSettings, PolicyOnDataset):
    encoder_id: Id | None = Field(None, description="A frozen ONNX model from states to features.")


class ComparisonRequest(JobSettings):
    dataset_id: Id
    policies: list[Id | PolicySpec] = Field(min_length=2, max_length=100, description="Ids, or inline specs.")
    rank_by: RankBy = "mean"
    replicates: Replicates = Field(20, description="Differences get their intervals from these.")
    encoder_id: Id | None = None


class ComparisonView(ResourceView):
    status: Literal["running", "succeeded", "failed"]
    job_ids: list[str]
    ranking: list[Standing] | None = Field(description="Best first.")


class ReportView(ResourceView):
    status: Literal["processing", "ready", "failed"]
    job_id: str
    report: Report | None


class PreviewRequest(PolicyOnDataset):
    states: list[State] | None = Field(
        None, max_length=limits.QUERY_PAIRS, description="Default: some logged rows."
    )
