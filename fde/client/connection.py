"""Requests that are safe to send again, and problems as exceptions."""

import uuid
from collections.abc import Iterator
from itertools import count
from time import sleep
from typing import Any, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from fde.errors import FdeError, Problem
from fde.specs.resources import Page

M = TypeVar("M", bound=BaseModel)

PASSING_STATUSES = {429, 502, 503, 504}
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30


def as_exception(problem: Problem) -> FdeError:
    return FdeError(problem.code, problem.detail, problem.status)


class Connection:
    def __init__(self, http: httpx.Client, retries: int) -> None:
        self.http, self.retries = http, retries

    def read(self, model: type[M], method: str, path: str, **options: Any) -> M:
        response = self.send(method, path, **options)
        try:
            return model.model_validate_json(response.content)
        except ValidationError:
            raise self._strange(response) from None

    def pages(self, page: type[Page[M]], path: str, size: int = 100) -> Iterator[M]:
        params: dict[str, Any] = {"limit": size}
        while True:
            found = self.read(page, "GET", path, params=params)
            yield from found.items
            if found.next_cursor is None:
                return
            params["cursor"] = found.next_cursor

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        # One key for all attempts, so that a lost reply cannot make a second resource.
        headers = {"Idempotency-Key": uuid.uuid4().hex} if method == "POST" else {}
        for attempt in count():
            pause, is_last = FIRST_PAUSE * 2**attempt, attempt >= self.retries
            try:
                response = self.http.request(method, path, headers=headers, **options)
            except httpx.TransportError as error:
                if is_last or isinstance(error, httpx.UnsupportedProtocol | httpx.LocalProtocolError):
                    raise self._unreachable(error) from error
            else:
                is_gone = method == "DELETE" and attempt and response.status_code == 404
                if response.is_success or is_gone:
                    break
                if is_last or response.status_code not in PASSING_STATUSES:
                    raise self._refusal(response)
                if (asked := response.headers.get("retry-after", "")).isdecimal():
                    pause = int(asked)
            sleep(min(pause, LONGEST_PAUSE))
        return response

    def _refusal(self, response: httpx.Response) -> FdeError:
        try:
            return as_exception(Problem.model_validate_json(response.content))
        except ValidationError:
            return self._strange(response)

    def _strange(self, response: httpx.Response) -> FdeError:
        detail = f"{self._address} answered {response.status_code}, but not as fde does. Check the URL."
        return FdeError("unexpected_reply", detail, 502)

    def _unreachable(self, error: httpx.TransportError) -> FdeError:
        cause = type(error).__name__
        return FdeError(
            "unreachable", f"{self._address} does not answer ({cause}). Check the URL, or run: fde serve", 503
        )

    @property
    def _address(self) -> str:
        return str(self.http.base_url.copy_with(userinfo=b""))
