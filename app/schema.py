"""Brings the database, and an embedded broker, up to date."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from app.backend import Backend
from fde.errors import FdeError


def alembic_config(url: str) -> Config:
    config = Config(attributes={"url": url})
    config.set_main_option(
        "script_location", str(Path(__file__).parents[1] / "migrations").replace("%", "%%")
    )
    return config


def migrate(backend: Backend) -> None:
    command.upgrade(alembic_config(backend.settings.database_url), "head")
    backend.broker.declare_queues()


def require_current(backend: Backend) -> None:
    head = ScriptDirectory.from_config(alembic_config(backend.settings.database_url)).get_current_head()
    with backend.database.engine.connect() as connection:
        if MigrationContext.configure(connection).get_current_revision() != head:
            raise FdeError(
                "not_migrated", "The database's schema is not this version's. Run: fde migrate", 503
            )
