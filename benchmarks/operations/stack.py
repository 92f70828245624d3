"""The service, started afresh in a temporary folder."""

import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import text

from app.backend import Backend
from app.settings import Settings
from tests.service import FDE, Process, Server, postgres, redis, run_fde


@dataclass
class Stack:
    server: Server
    backend: Backend
    database: Process | None = None
    broker: Process | None = None
    workers: list[Process] = field(default_factory=list)

    def ask(self, query):
        with self.backend.database.reading() as session:
            return session.execute(text(query)).all()


@contextmanager
def embedded(**settings):
    with tempfile.TemporaryDirectory() as folder, Server(folder, environment=settings) as server:
        yield Stack(server, Backend(Settings(data_dir=Path(folder, "fde-data"))))


@contextmanager
def distributed(workers, **settings):
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        database, broker = stack.enter_context(postgres()), stack.enter_context(redis(folder))
        settings |= {"FDE_DATABASE_URL": database.url, "FDE_BROKER_URL": broker.url}
        run_fde("migrate", folder=folder, environment=settings).check_returncode()
        started = [stack.enter_context(Process([FDE, "worker"], folder, settings)) for _ in range(workers)]
        server = stack.enter_context(Server(folder, "api", settings))
        own = Settings(data_dir=Path(folder, "fde-data"), database_url=database.url, broker_url=broker.url)
        yield Stack(server, Backend(own), database, broker, started)
