"""Brings the database, and an embedded broker, up to date."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy.exc import DBAPIError

from app.backend import Backend
from fde.errors import FdeError


def alembic_config(url: str) -> Config:
    config = Config(attributes={"url": url})
    config.set_main_option(
        "script_location", str(Path(__file__).parents[1] / "migrations").replace("%", "%%")
    )
    return config


def migrate(backend: Backend) -> None:
    # Two commands that start at once would race to make the embedded set-up's files.
    folder = os.open(backend.settings.data_dir, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        with _explained(backend):
            command.upgrade(alembic_config(backend.settings.database_url), "head")
        backend.broker.declare_queues()
    finally:
        os.close(folder)


def require_current(backend: Backend) -> None:
    head = ScriptDirectory.from_config(alembic_config(backend.settings.database_url)).get_current_head()
    with _explained(backend), backend.database.engine.connect() as connection:
        if MigrationContext.configure(connection).get_current_revision() != head:
            raise FdeError(
                "not_migrated", "The database's schema is not this version's. Run: fde migrate", 503
            )


@contextmanager
def _explained(backend: Backend) -> Iterator[None]:
    try:
        yield
    except DBAPIError as error:
        # A password may stand in the query too. Elsewhere it is shown as stars.
        address = backend.database.engine.url.set(query={})
        cause = str(error.orig).partition("\n")[0]
        raise FdeError(
            "unavailable", f"The database {address} cannot be used: {cause}. Check FDE_DATABASE_URL.", 503
        ) from None
    except CommandError as error:
        raise FdeError(
            "not_migrated", f"{error}. A newer version of fde may have made this database."
        ) from None
