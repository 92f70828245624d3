import socket
from contextlib import suppress

import structlog
import uvicorn

from app import keys
from app.api import create_app
from app.backend import Backend
from app.gate import is_loopback
from fde.errors import FdeError

# Waiting requests would otherwise keep a stopping server alive.
STOP_SECONDS = 5


def listen(backend: Backend, host: str, port: int) -> socket.socket:
    """Comes before anything else is started, so that a refusal is quick."""
    with backend.database.reading() as session:
        if not is_loopback(host) and not keys.are_required(session):
            raise FdeError(
                "no_keys", f"Anyone who can reach {host} could read the data. First run: fde keys create"
            )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise FdeError(
            "cannot_listen", f"Port {port} of {host} cannot be used: {cause}. Give another --port or --host."
        ) from None
    # asyncio sets this only on sockets that it made. Without it, each reply waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_api(backend: Backend, listener: socket.socket) -> None:
    host, port = listener.getsockname()[:2]
    structlog.get_logger().info("starting", url=f"http://{f'[{host}]' if ':' in host else host}:{port}")
    config = uvicorn.Config(
        create_app(backend), log_config=None, access_log=False, timeout_graceful_shutdown=STOP_SECONDS
    )
    server = uvicorn.Server(config)
    with suppress(KeyboardInterrupt):
        server.run([listener])
    if not server.started:
        raise FdeError("internal_error", "The API did not start. The log above says why.", 500)
