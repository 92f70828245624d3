"""Puts the web application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

import fde
from app import openapi, pages
from app.backend import Backend
from app.children import start_fork_server
from app.gate import Gate, problem_response
from app.query_pool import QueryPool
from app.routes import (
    comparisons,
    datasets,
    distributions,
    encoders,
    health,
    jobs,
    methods,
    policies,
    reports,
)
from fde.errors import FdeError

HTTP_CODES = {400: "invalid_request", 413: "limit_exceeded"}


def create_app(backend: Backend) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        start_fork_server(backend.settings)
        pool = QueryPool(backend)
        yield {"backend": backend, "pool": pool}
        pool.close()

    # The interactive docs are off, since they load their scripts from another site.
    app = FastAPI(
        title="fde",
        summary="Distributional off-policy evaluation",
        version=fde.__version__,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(Gate, backend=backend)
    for module in (datasets, policies, encoders, methods, jobs, distributions, reports, comparisons, health):
        app.include_router(module.router)
    app.include_router(reports.job_router)
    pages.mount(app)
    openapi.add_examples(app)

    @app.exception_handler(FdeError)
    async def refused(_: Request, error: FdeError) -> Response:
        return problem_response(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return problem_response(FdeError.from_validation(error.errors()))

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> Response:
        code = HTTP_CODES.get(error.status_code, HTTPStatus(error.status_code).name.lower())
        response = problem_response(FdeError(code, error.detail, error.status_code))
        response.headers.update(error.headers or {})
        return response

    return app
