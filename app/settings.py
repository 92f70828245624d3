"""Settings come from FDE_* environment variables. docs/operations.md lists them."""

from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import psutil
from pydantic import (
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from fde.errors import FdeError

URL_STARTS = {
    "database_url": ("sqlite:///", "postgresql://", "postgres://", "postgresql+psycopg://"),
    "broker_url": ("sqla+sqlite:///", "redis://", "rediss://"),
    "storage_url": ("file:///", "/", "s3://"),
}


def _machine_memory() -> int:
    total: int = psutil.virtual_memory().total
    # A container may use less than its machine has. With no limit, this file says "max".
    with suppress(OSError, ValueError):
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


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
    memory_bytes: PositiveInt = int(0.8 * _machine_memory())

    concurrency: PositiveInt = 2
    job_threads: PositiveInt = 1
    query_processes: PositiveInt = 2
    lease_seconds: PositiveFloat = 15
    checkpoint_seconds: PositiveFloat = 60
    replicate_seconds: PositiveFloat = 10
    gpu_queue: bool = False

    @field_validator(*URL_STARTS)
    @classmethod
    def _is_supported(cls, url: str, info: ValidationInfo) -> str:
        starts = URL_STARTS[info.field_name or ""]
        if url and not url.startswith(starts):
            raise ValueError(f"it must start with {' or '.join(starts)}")
        try:
            _ = urlsplit(url).port
        except ValueError:
            raise ValueError("its port is not a number. In a password, write / as %2F and # as %23") from None
        return url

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
        causes = (
            cause | {"loc": [f"FDE_{name}".upper() for name in cause["loc"]]} for cause in error.errors()
        )
        raise FdeError.from_validation(causes, "invalid_setting") from None
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise FdeError(
            "invalid_setting",
            f"{settings.data_dir} cannot be made: {error.strerror}. Give another --data-dir.",
        ) from None
    return settings
