"""Warm children that answer queries, so that no user's model runs in the API's own process."""

from queue import LifoQueue
from typing import Any

from anyio import CapacityLimiter, to_thread
from fastapi import Response

from app.backend import Backend
from app.children import Child, CrashedError
from fde.errors import FdeError


class QueryPool:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        # Last in, first out: the child that was just used has the job's model loaded.
        self._idle: LifoQueue[Child] = LifoQueue()
        # Requests wait here, where they hold none of the threads that other routes need.
        self._limiter = CapacityLimiter(backend.settings.query_processes)
        for _ in range(backend.settings.query_processes):
            self._idle.put(Child(backend))

    async def respond(self, function: str, *arguments: Any) -> Response:
        body = await to_thread.run_sync(self._call, function, arguments, limiter=self._limiter)
        return Response(body, media_type="application/json")

    def _call(self, function: str, arguments: tuple[Any, ...]) -> Any:
        child = self._idle.get()
        try:
            if not child.is_alive:
                child.kill()
                child = Child(self._backend)
            return child.call(
                f"app.work.queries:{function}", *arguments, seconds=self._backend.settings.query_seconds
            )
        except CrashedError:
            raise FdeError("crashed", "The process that answers queries died. Try again.", 503) from None
        finally:
            self._idle.put(child)

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().kill()
