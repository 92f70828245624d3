"""What went into a job, beside the settings and the version that its result holds."""

from typing import Any

from pydantic import BaseModel, Field


class SourceFile(BaseModel):
    name: str | None = Field(description="Null once the upload has been deleted.")
    sha256: str | None


class Recipe(BaseModel):
    label: str = Field(description="A short name for the policy.")
    log: SourceFile
    dataset_spec: dict[str, Any] | None = Field(description="Null once the dataset has been deleted.")
    policy: dict[str, Any]
    policy_file: SourceFile | None = None
    encoder_file: SourceFile | None = None
