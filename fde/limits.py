"""Sizes past which input is refused. docs/operations.md states them for users."""

from fde.errors import FdeError

UNPACKED_BYTES = 16 * 2**30
ARCHIVE_MEMBERS = 1_000_000
ROWS = 100_000_000
STATE_COLUMNS = 131_072
DISCRETE_ACTIONS = 1_000
LABELS_PER_COLUMN = 1_000_000
TABLE_CELLS = 20_000_000
LINEAR_FEATURES = 1_000
LINEAR_CELLS = 100_000_000
MAGNITUDE = 1e100
POLICY_BYTES = 512 * 2**20
QUERY_PAIRS = 100_000
QUERY_LEVELS = 1_000
QUERY_FIGURES = 10_000_000


def require_within(amount: float, limit: int, what: str) -> None:
    if amount > limit:
        raise FdeError("limit_exceeded", f"{amount:,.0f} {what} is past the limit of {limit:,}.", 413)
