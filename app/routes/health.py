from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from app import metrics
from app.readiness import require_ready
from app.routes.common import PROBLEMS, Calling

router = APIRouter(tags=["health"], responses=PROBLEMS)


@router.get("/healthz")
async def is_alive() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
def is_ready(request: Request) -> dict[str, str]:
    """Whether the database, the broker and the file storage all answer."""
    require_ready(request.state.backend)
    return {"status": "ok"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def read_metrics(caller: Calling) -> Response:
    with caller.backend.database.reading() as session:
        return Response(metrics.render(session, caller.project), media_type=CONTENT_TYPE_LATEST)
