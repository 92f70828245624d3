import structlog
import uvicorn

from app import keys
from app.api import create_app
from app.backend import Backend
from app.gate import is_loopback
from fde.errors import FdeError

# Waiting requests would otherwise keep a stopping server alive.
STOP_SECONDS = 5


def run_api(backend: Backend, host: str, port: int) -> None:
    with backend.database.reading() as session:
        if not is_loopback(host) and not keys.are_required(session):
            raise FdeError(
                "no_keys", f"Anyone who can reach {host} could read the data. First run: fde keys create"
            )
    structlog.get_logger().info("starting", url=f"http://{host}:{port}")
    uvicorn.run(
        create_app(backend),
        host=host,
        port=port,
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=STOP_SECONDS,
    )
