"""Commands that run and administer the service."""

import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from app.backend import Backend

Host = Annotated[str, typer.Option(help="Anything but loopback needs an API key to exist.")]
Port = Annotated[int, typer.Option(min=0, max=65535)]
DataDir = Annotated[Path | None, typer.Option(help="For SQLite and local files. Default: ./fde-data")]

commands = typer.Typer()
key_commands = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


def _backend(data_dir: Path | None, migrates: bool = False) -> "Backend":
    from app import schema
    from app.backend import Backend
    from app.logs import configure_logging
    from app.settings import load_settings

    configure_logging()
    # Exit through the with blocks, so that workers hand their tasks back.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    backend = Backend(load_settings(data_dir))
    (schema.migrate if migrates else schema.require_current)(backend)
    return backend


@commands.command()
def serve(host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = None) -> None:
    """Migrate, then run the API and a worker. Needs nothing else running."""
    from app.broker import CPU, GPU, QUICK
    from app.server import listen, run_api
    from app.supervisor import workers

    backend = _backend(data_dir, migrates=True)
    listener = listen(backend, host, port)
    # Jobs may have been queued for the CPU before the GPU was turned on.
    with workers(backend.settings, [QUICK, CPU, GPU] if backend.settings.gpu_queue else [QUICK, CPU]):
        run_api(backend, listener)


@commands.command()
def api(host: Host = "127.0.0.1", port: Port = 8000, data_dir: DataDir = None) -> None:
    """Run only the API."""
    from app.server import listen, run_api

    backend = _backend(data_dir)
    run_api(backend, listen(backend, host, port))


@commands.command()
def worker(
    queue: Annotated[list[str], typer.Option(help="quick, cpu or gpu. Repeat it for several.")] = [
        "quick",
        "cpu",
    ],
    data_dir: DataDir = None,
) -> None:
    """Run only a worker."""
    from app.broker import QUEUES
    from app.supervisor import workers

    if not set(queue) <= set(QUEUES):
        raise typer.BadParameter(f"The queues are {', '.join(QUEUES)}.")
    with workers(_backend(data_dir).settings, queue):
        while True:
            signal.pause()


@commands.command()
def migrate(data_dir: DataDir = None) -> None:
    """Bring the database up to this version's schema."""
    _backend(data_dir, migrates=True)


@commands.command()
def check(data_dir: DataDir = None) -> None:
    """Fail unless the database, the broker and the file storage all answer."""
    from app.readiness import require_ready

    require_ready(_backend(data_dir))
    print("ok")


@commands.command()
def prune(
    delete: Annotated[bool, typer.Option("--delete", help="Remove them too.")] = False,
    data_dir: DataDir = None,
) -> None:
    """List stored files that are over an hour old, and that the database does not know."""
    from app import orphans

    backend = _backend(data_dir)
    for prefix in orphans.find(backend):
        if delete:
            backend.storage.delete(prefix)
        print(prefix)


@key_commands.command("create")
def create_key(project: str = "default", data_dir: DataDir = None) -> None:
    """Print a new key. It cannot be shown again, and from now on every request needs one."""
    from app import keys

    with _backend(data_dir, migrates=True).database.writing() as session:
        secret = keys.create(session, project)
    print(secret)


@key_commands.command("list")
def list_keys(data_dir: DataDir = None) -> None:
    """Print each key's id, project, date and state."""
    from sqlalchemy import select

    from app.tables import ApiKey

    with _backend(data_dir).database.reading() as session:
        for key in session.scalars(select(ApiKey).order_by(ApiKey.id)):
            print(
                key.id,
                key.project_id,
                key.created_at.date(),
                "revoked" if key.revoked_at else "active",
                sep="\t",
            )


@key_commands.command("revoke")
def revoke_key(key_id: str, data_dir: DataDir = None) -> None:
    """Stop a key from working, at once."""
    from app import keys

    with _backend(data_dir).database.writing() as session:
        keys.revoke(session, key_id)
