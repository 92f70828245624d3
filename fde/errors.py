"""Every failure that a user can cause or must know of, each with a stable code."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, Self

from pydantic import BaseModel


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    detail: str
    code: str


class FdeError(Exception):
    """`detail` names the cause and the remedy. `code` is for programs."""

    def __init__(self, code: str, detail: str, status: int = 422) -> None:
        super().__init__(code, detail, status)
        self.code, self.detail, self.status = code, detail, status

    def __str__(self) -> str:
        return self.detail

    @property
    def problem(self) -> Problem:
        return Problem(
            type=f"urn:fde:problem:{self.code}",
            title=self.code.replace("_", " ").capitalize(),
            status=self.status,
            detail=self.detail,
            code=self.code,
        )

    @classmethod
    def from_validation(cls, errors: Iterable[Any], code: str = "invalid_request") -> Self:
        """Names each field that pydantic refused. The values stay out: they may be NaN, or huge."""
        causes = (
            f"{'.'.join(str(part) for part in error['loc'] if part != 'body') or 'body'}: {error['msg']}"
            for error in islice(errors, 8)
        )
        return cls(code, "; ".join(causes))


def listing(values: Iterable[object], most: int = 12) -> str:
    """Values as a message shows them, cut short if there are many."""
    shown = [repr(value)[:80] for value in islice(values, most + 1)]
    return ", ".join(shown[:most] + ["…"] * (len(shown) > most))
