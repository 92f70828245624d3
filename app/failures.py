"""Turns any exception into an error that is fit to show."""

import errno
import traceback

import structlog
from obstore.exceptions import BaseError as ObjectStoreError
from sqlalchemy import exc

from fde.errors import FdeError

UNAVAILABLE = "unavailable"
NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite, PostgreSQL and Polars each say it their own way.
NO_SPACE_WORDS = ("disk is full", "No space left", "could not extend file", "Disk quota exceeded")


def as_error(error: BaseException) -> FdeError:
    if isinstance(error, FdeError):
        return error
    # An exception's message may quote users' data, so only its kind and place are logged.
    frames = traceback.extract_tb(error.__traceback__)
    structlog.get_logger().error(
        "exception",
        kind=type(error).__name__,
        frames=[f"{f.filename}:{f.lineno} {f.name}" for f in frames[-12:]],
    )
    if getattr(error, "errno", None) in NO_SPACE or any(words in str(error) for words in NO_SPACE_WORDS):
        return FdeError("storage_full", "The server's disk is full. Free some space, and try again.", 507)
    if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError | ObjectStoreError):
        return FdeError(UNAVAILABLE, "The database or the file storage does not answer. Try again.", 503)
    if isinstance(error, FileNotFoundError):
        return FdeError(
            "missing_file",
            "A stored file is missing. Check that the API and every worker have the same FDE_STORAGE_URL.",
            500,
        )
    if isinstance(error, MemoryError):
        return FdeError("memory_limit", "The work needs more memory than the server has.")
    return FdeError(
        "internal_error", f"An unexpected {type(error).__name__} stopped this. Please report it.", 500
    )
