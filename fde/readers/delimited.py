"""CSV and TSV. Cells stay text until their column's part is known."""

import csv
import re
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import Literal

import polars as pl

from fde.errors import FdeError
from fde.readers.table import Table, find_header, with_header

SAMPLE_LINES = 200
SEPARATORS = "\t;|,"
# Three digits after a comma could be thousands, and so prove nothing.
DECIMAL_COMMA = re.compile(r"[+-]?(?:[\d.]+,(?:\d{1,2}|\d{4,})|0,\d+)")
DECIMAL_POINT = re.compile(r"[+-]?(?:[\d,]+\.(?:\d{1,2}|\d{4,})|0\.\d+)")


def read(path: Path, sheet: str | None) -> Table:
    with path.open(encoding="utf-8-sig") as text:
        lines = list(islice(text, SAMPLE_LINES))
        line_end = "\r" if text.newlines == "\r" else "\n"
    separator = max(SEPARATORS, key=lambda candidate: _fit(lines, candidate))
    parser = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, lines_read = zip(*((row, parser.line_num) for row in parser), strict=True)
    place = find_header(list(rows))
    header = rows[place]
    # One column more than the header shows a row with too many cells, and where.
    body = pl.read_csv(
        path,
        separator=separator,
        eol_char=line_end,
        has_header=False,
        skip_lines=lines_read[place],
        schema={str(column): pl.String for column in range(len(header) + 1)},
        missing_columns="insert",
        extra_columns="ignore",
        truncate_ragged_lines=True,
        raise_if_empty=False,
        glob=False,
    )
    first_row = lines_read[place] + 1
    if len(overfull := (body[:, -1].str.strip_chars() != "").arg_true()):
        raise FdeError(
            "unreadable_file",
            f"Row {overfull[0] + first_row} has more cells than the header's {len(header)}. "
            f"Put quotes around any value that holds {separator!r}.",
        )
    return Table(with_header(body, header), "csv", first_row, _decimal(rows[place + 1 :]))


def _fit(lines: list[str], separator: str) -> tuple[bool, int]:
    """A separator splits the header, which has no decimal commas, as it splits the rows."""
    rows = [row for row in csv.reader(lines, delimiter=separator) if any(map(str.strip, row))]
    if not rows:
        return False, 0
    width = median_low(map(len, rows))
    return 1 < width <= len(header := rows[find_header(rows)]) and _is_header(header), width


def _is_header(cells: list[str]) -> bool:
    return not any(separator in cell for cell in cells for separator in "\t;")


def _decimal(rows: tuple[list[str], ...]) -> Literal[".", ","] | None:
    cells = [cell.strip() for row in rows for cell in row]
    comma, point = (any(map(mark.fullmatch, cells)) for mark in (DECIMAL_COMMA, DECIMAL_POINT))
    return None if comma == point else "," if comma else "."
