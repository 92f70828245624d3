from collections.abc import Callable

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from app import metrics
from app.backend import Backend
from app.routes.common import PROBLEMS, Calling
from app.schema import require_current
from fde.errors import FdeError

router = APIRouter(tags=["health"], responses=PROBLEMS)


@router.get("/healthz")
async def is_alive() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
def is_ready(request: Request) -> dict[str, str]:
    """Whether the database, the broker and the file storage all answer."""
    backend: Backend = request.state.backend
    checks: dict[str, Callable[[], object]] = {
        "database": lambda: require_current(backend),
        "broker": backend.broker.check,
        "file storage": lambda: backend.storage.prefixes("jobs"),
    }
    for part, check in checks.items():
        try:
            check()
        except Exception as error:
            raise FdeError("unavailable", f"The {part} is not ready ({type(error).__name__}).", 503) from None
    return {"status": "ok"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def read_metrics(caller: Calling) -> Response:
    with caller.backend.database.reading() as session:
        return Response(metrics.render(session, caller.project), media_type=CONTENT_TYPE_LATEST)
