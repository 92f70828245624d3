"""Checks each request's key and size before its body is read, and turns failures into problems."""

import time
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

import structlog
from anyio import to_thread
from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app import keys, metrics
from app.backend import Backend
from app.failures import as_error
from app.tables import DEFAULT_PROJECT
from fde.errors import FdeError
from fde.limits import require_within

UPLOAD_PATHS = ("/v1/datasets", "/v1/policies", "/v1/encoders")
GUARDED_PATHS = ("/v1", "/metrics")
# A load balancer asks these under any name, and they hold no data.
PROBE_PATHS = ("/healthz", "/readyz")


def problem_response(error: FdeError) -> JSONResponse:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "10"}, 503: {"Retry-After": "1"}}
    return JSONResponse(
        error.problem.model_dump(), error.status, headers.get(error.status), "application/problem+json"
    )


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ip_address(host or "").is_loopback
    return False


class Gate:
    def __init__(self, app: ASGIApp, backend: Backend) -> None:
        self._app, self._backend = app, backend

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, start, status = Request(scope), time.perf_counter(), 0

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            if scope["path"].startswith(GUARDED_PATHS):
                request.state.project = await to_thread.run_sync(self._project, request)
            elif scope["path"] not in PROBE_PATHS and not _is_local(request):
                await to_thread.run_sync(self._refuse_without_keys)
            await self._app(scope, self._limited(request, receive), note_status)
        except Exception as error:
            response = problem_response(as_error(error))
            if not status:
                await response(scope, receive, note_status)
        # The route's pattern, since the path itself may hold users' text.
        route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - start
        metrics.observe(request.method, route, status, seconds)
        structlog.get_logger().info(
            "request", method=request.method, route=route, status=status, seconds=round(seconds, 4)
        )

    def _project(self, request: Request) -> str:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        with self._backend.database.reading() as session:
            if not keys.are_required(session):
                if not _is_local(request):
                    raise _foreign_request()
                return DEFAULT_PROJECT
            if scheme.lower() == "bearer" and (project := keys.project_of(session, secret.strip())):
                return project
        raise FdeError("unauthorized", "Send a valid API key, as Authorization: Bearer KEY.", 401)

    def _refuse_without_keys(self) -> None:
        with self._backend.database.reading() as session:
            if not keys.are_required(session):
                raise _foreign_request()

    def _limited(self, request: Request, receive: Receive) -> Receive:
        settings, received = self._backend.settings, 0
        is_upload = request.scope["path"] in UPLOAD_PATHS
        limit = settings.max_upload_bytes if is_upload else settings.max_json_bytes
        require_within(int(request.headers.get("content-length", 0)), limit, "bytes in a request")

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                # FastAPI turns any other exception from the body into a bare 400.
                raise HTTPException(413, f"The request is past the limit of {limit:,} bytes.")
            return message

        return counted


def _is_local(request: Request) -> bool:
    """Without keys, a web page elsewhere must not reach this server through the user's browser."""
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    with suppress(ValueError):
        is_own_page = origin is None or urlsplit(origin).netloc == host
        return is_own_page and is_loopback(urlsplit(f"//{host}").hostname)
    return False


def _foreign_request() -> FdeError:
    return FdeError(
        "foreign_request",
        "This server has no API keys, so it serves only its own machine. Run: fde keys create",
        403,
    )
