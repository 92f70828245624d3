"""What all resources share: a project's view of them, waiting, paging and idempotent creation."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import anyio
from anyio import to_thread
from fastapi import APIRouter, Depends, Header, Path, Query, Request
from fastapi.security import HTTPBearer
from pydantic_core import PydanticSerializationError, to_json
from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app import tasks
from app.backend import Backend
from app.database import after_commit
from app.query_pool import QueryPool
from app.routes.forms import StrictFormRoute
from app.tables import UNSETTLED, Resource, new_id
from fde.errors import FdeError, Problem
from fde.specs.base import Id
from fde.specs.resources import Page, ResourceView

R = TypeVar("R", bound=Resource)

Wait = Annotated[
    float, Query(ge=0, le=3600, description="Hold the reply until it settles, for so many seconds.")
]
IdempotencyKey = Annotated[str | None, Header(pattern=r"^[!-~]{1,255}$")]
PathId = Annotated[Id, Path(alias="id")]
Limit = Annotated[int, Query(ge=1, le=1000)]

PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {
        "description": meaning,
        "content": {"application/problem+json": {"schema": Problem.model_json_schema()}},
    }
    for status, meaning in {
        400: "The body cannot be parsed.",
        401: "The API key is missing or wrong.",
        403: "A server without keys was reached from elsewhere.",
        404: "The project has no such resource.",
        409: "The resource is not ready, or is in use.",
        413: "The request is past a limit.",
        422: "The input is wrong. `detail` says where, and what to do.",
        429: "Too many jobs are queued.",
        503: "A part of the service is down. Try again.",
        507: "The server's disk is full.",
    }.items()
}


def make_router(prefix: str, tag: str) -> APIRouter:
    # The gate checks the key. This only puts it in the OpenAPI document.
    bearer = Depends(HTTPBearer(auto_error=False))
    return APIRouter(
        prefix=prefix, tags=[tag], responses=PROBLEMS, dependencies=[bearer], route_class=StrictFormRoute
    )


@dataclass
class Caller:
    backend: Backend
    pool: QueryPool
    project: str

    def find(self, session: Session, table: type[R], resource_id: str, lock: bool = False) -> R:
        resource = session.get(table, resource_id, with_for_update=lock)
        if resource is None or resource.project_id != self.project:
            raise FdeError("not_found", f"There is no {table.noun} with the id {resource_id}.", 404)
        return resource

    def find_ready(self, session: Session, table: type[R], resource_id: str, lock: bool = False) -> R:
        resource = self.find(session, table, resource_id, lock)
        if resource.status not in ("ready", "succeeded"):
            cause = f" {resource.error['detail']}" if resource.error else ""
            remedy = " Wait for it with ?wait=SECONDS." if resource.status in UNSETTLED else cause
            raise FdeError("not_ready", f"The {table.noun}'s status is {resource.status}.{remedy}", 409)
        return resource

    async def read(self, work: Callable[[Session], Any]) -> Any:
        def in_session() -> Any:
            with self.backend.database.reading() as session:
                return work(session)

        return await to_thread.run_sync(in_session)

    async def settled(self, table: type[R], resource_id: str, seconds: float) -> R:
        start = time.monotonic()
        while True:
            resource: R = await self.read(lambda session: self.find(session, table, resource_id))
            waited = time.monotonic() - start
            if resource.status not in UNSETTLED or waited >= seconds:
                return resource
            await anyio.sleep(min(0.01 + waited / 20, 0.25, seconds - waited))

    def create(
        self, table: type[R], key: str | None, request: Any, build: Callable[[Session, R], None]
    ) -> str:
        """`build` fills in a new row. With a key that was used before, the earlier row's id comes back."""
        try:
            digest = hashlib.sha256(to_json(request)).hexdigest()
        except PydanticSerializationError:
            raise FdeError(
                "invalid_request", r"Some text holds half of a surrogate pair, such as \ud800. Remove it."
            ) from None
        same_key = select(table).where(table.project_id == self.project, table.idempotency_key == key)
        try:
            with self.backend.database.writing() as session:
                if key is None or (resource := session.scalar(same_key)) is None:
                    resource = table(
                        id=new_id(), project_id=self.project, idempotency_key=key, request_digest=digest
                    )
                    build(session, resource)
                    session.add(resource)
        except IntegrityError:
            if key is None:
                raise
            # A twin request got there first.
            with self.backend.database.reading() as session:
                resource = session.scalars(same_key).one()
        if resource.request_digest != digest:
            raise FdeError(
                "idempotency_conflict", "This Idempotency-Key was used for a different request.", 409
            )
        return resource.id


async def _caller(request: Request) -> Caller:
    return Caller(request.state.backend, request.state.pool, request.state.project)


Calling = Annotated[Caller, Depends(_caller)]


def add_standard_routes(
    router: APIRouter,
    table: type[R],
    view: type[ResourceView],
    before_delete: Callable[[Caller, Session, R], None] | None = None,
) -> None:
    page = Page[view]  # type: ignore[valid-type]

    @router.get("", response_model=page, name=f"List {table.__tablename__}, newest first")
    def list_resources(
        caller: Calling, cursor: Annotated[Id | None, Query()] = None, limit: Limit = 100
    ) -> Any:
        query = select(table).where(table.project_id == caller.project).order_by(table.id.desc())
        with caller.backend.database.reading() as session:
            rows = session.scalars(
                (query.where(table.id < cursor) if cursor else query).limit(limit + 1)
            ).all()
        return {"items": rows[:limit], "next_cursor": rows[limit - 1].id if len(rows) > limit else None}

    @router.get("/{id}", response_model=view, name=f"Read a {table.noun}")
    async def read_resource(caller: Calling, resource_id: PathId, wait: Wait = 0) -> Any:
        return await caller.settled(table, resource_id, wait)

    @router.delete("/{id}", status_code=204, name=f"Delete a {table.noun}")
    def delete_resource(caller: Calling, resource_id: PathId) -> None:
        with caller.backend.database.writing() as session:
            # The task before its resource, as workers lock them. A refusal rolls this back.
            tasks.withdraw(session, resource_id)
            resource = caller.find(session, table, resource_id, lock=True)
            if before_delete is not None:
                before_delete(caller, session, resource)
            session.delete(resource)
            after_commit(
                session, lambda: caller.backend.storage.delete(f"{table.__tablename__}/{resource_id}")
            )
