from collections.abc import Callable

from app.backend import Backend
from app.schema import require_current
from fde.errors import FdeError


def require_ready(backend: Backend) -> None:
    checks: dict[str, Callable[[], object]] = {
        "database": lambda: require_current(backend),
        "broker": lambda: backend.broker.check(),
        "file storage": lambda: backend.storage.prefixes("jobs"),
    }
    for part, check in checks.items():
        try:
            check()
        except Exception as error:
            # /readyz needs no key, so the cause's own words, with their addresses, stay out.
            raise FdeError("unavailable", f"The {part} is not ready ({type(error).__name__}).", 503) from None
