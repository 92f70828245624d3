"""Settings come from FDE_* environment variables. docs/operations.md lists them."""

from pathlib import Path
from typing import Self

import psutil
from pydantic import PositiveFloat, PositiveInt, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from fde.errors import FdeError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FDE_")

    data_dir: Path = Path("fde-data")
    database_url: str = ""
    broker_url: str = ""
    storage_url: str = ""

    max_upload_bytes: PositiveInt = 8 * 2**30
    max_json_bytes: PositiveInt = 64 * 2**20
    max_queued_jobs: PositiveInt = 1_000
    task_seconds: PositiveFloat = 24 * 3600
    check_seconds: PositiveFloat = 60
    query_seconds: PositiveFloat = 60
    memory_bytes: PositiveInt = int(0.8 * psutil.virtual_memory().total)

    concurrency: PositiveInt = 2
    job_threads: PositiveInt = 1
    query_processes: PositiveInt = 2
    lease_seconds: PositiveFloat = 15
    checkpoint_seconds: PositiveFloat = 60
    gpu_queue: bool = False

    @model_validator(mode="after")
    def _embedded_by_default(self) -> Self:
        self.data_dir = self.data_dir.resolve()
        self.database_url = self.database_url or f"sqlite:///{self.data_dir / 'fde.sqlite'}"
        self.broker_url = self.broker_url or f"sqla+sqlite:///{self.data_dir / 'broker.sqlite'}"
        self.storage_url = self.storage_url or (self.data_dir / "files").as_uri()
        return self


def load_settings(data_dir: Path | None) -> Settings:
    try:
        settings = Settings() if data_dir is None else Settings(data_dir=data_dir)
    except ValidationError as error:
        raise FdeError.from_validation(error.errors(), "invalid_setting") from None
    settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    return settings
