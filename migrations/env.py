from alembic import context

from app.database import make_engine
from app.settings import Settings
from app.tables import Base

MIGRATION_LOCK = 0xFDE

url = context.config.attributes.get("url") or Settings().database_url
# With foreign keys on, SQLite's table rebuilds would delete every row that cascades.
engine = make_engine(url, foreign_keys=False).execution_options(writes=True)
with engine.begin() as connection:
    if connection.dialect.name == "postgresql":
        # Alembic takes no lock of its own. Waiting for a table must not stall the service for long.
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")
        connection.exec_driver_sql("SET LOCAL lock_timeout = '30s'")
    context.configure(connection=connection, target_metadata=Base.metadata, render_as_batch=True)
    context.run_migrations()
engine.dispose()
