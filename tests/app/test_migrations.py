import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest
from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import MetaData, insert, inspect, select

from app.database import make_engine
from app.schema import alembic_config
from app.tables import Base, now
from tests.service import postgres, run_fde, slow

# SQLite rebuilds the table for this, which is when cascading rows can be lost.
REBUILD = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "later", {head!r}

def upgrade():
    with op.batch_alter_table("jobs") as jobs:
        jobs.alter_column("dataset_sha256", existing_type=sa.String(), nullable=True)
"""
EXAMPLES = {str: "x", int: 1, float: 0.5, bool: True, bytes: b"x", datetime: now()}


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/fde.sqlite"
    else:
        with postgres() as database:
            yield database.url


def rows(engine):
    (found := MetaData()).reflect(engine)
    with engine.connect() as connection:
        return {name: connection.execute(select(found.tables[name])).all() for name in Base.metadata.tables}


def test_migrations_match_the_models_and_keep_rows(url, tmp_path):
    config, engine = alembic_config(url), make_engine(url)
    command.upgrade(config, "head")
    command.check(config)
    with engine.begin() as connection:
        for table in Base.metadata.sorted_tables:
            row = {column.name: EXAMPLES.get(column.type.python_type, {"a": 1}) for column in table.c}
            connection.execute(insert(table), row)
    before = rows(engine)
    assert all(before.values())

    later = Path(shutil.copytree(config.get_main_option("script_location"), tmp_path / "migrations"))
    head = ScriptDirectory.from_config(config).get_current_head()
    (later / "versions/later.py").write_text(REBUILD.format(head=head))
    config.set_main_option("script_location", str(later))
    command.upgrade(config, "head")
    assert {column["name"]: column for column in inspect(engine).get_columns("jobs")}["dataset_sha256"][
        "nullable"
    ]
    assert rows(engine) == before


@slow
def test_several_commands_may_migrate_at_once(url, tmp_path):
    def migrate(number):
        folder = "data" if url.startswith("sqlite") else f"machine-{number}"
        return run_fde(
            "migrate", "--data-dir", folder, folder=tmp_path, environment={"FDE_DATABASE_URL": url}
        )

    with ThreadPoolExecutor(3) as threads:
        assert [(done.returncode, done.stderr) for done in threads.map(migrate, range(3))] == [(0, "")] * 3
