"""FastAPI would ignore a form's unknown fields, and answer 400 if the disk fills while it is read."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.params import Form
from fastapi.routing import APIRoute
from starlette.datastructures import FormData
from starlette.requests import ClientDisconnect

from fde.errors import FdeError, listing

MOST_PARTS = 8


class StrictFormRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()
        known = [field.alias for field in self.dependant.body_params if isinstance(field.field_info, Form)]

        async def read_the_form_first(request: Request) -> Response:
            form = await _read(request)
            try:
                _require_only(known, form)
                return await handle(request)
            finally:
                await form.close()

        return read_the_form_first if known else handle


async def _read(request: Request) -> FormData:
    most_bytes = request.state.backend.settings.max_json_bytes
    try:
        return await request.form(max_files=MOST_PARTS, max_fields=MOST_PARTS, max_part_size=most_bytes)
    except (ValueError, ClientDisconnect):
        raise FdeError("invalid_request", "The multipart form is damaged or cut short.", 400) from None


def _require_only(known: list[str], form: FormData) -> None:
    if unknown := sorted(form.keys() - known):
        raise FdeError("invalid_request", f"The form takes {listing(known)}, and not {listing(unknown)}.")
    if len(form.multi_items()) > len(form):
        raise FdeError("invalid_request", "The form repeats a field. Send one file at a time.")
