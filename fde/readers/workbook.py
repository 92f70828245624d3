"""Excel workbooks. Cells are read as text, so that they go the same way as a CSV file's."""

from pathlib import Path

import fastexcel

from fde.errors import FdeError, listing
from fde.readers.table import Table, find_header, with_header

SAMPLE_ROWS = 200


def read(path: Path, sheet: str | None) -> Table:
    book = fastexcel.read_excel(path.read_bytes())
    if sheet is not None and sheet not in book.sheet_names:
        raise FdeError(
            "invalid_spec", f"There is no sheet {sheet!r}. The sheets are {listing(book.sheet_names)}."
        )
    loaded = {
        name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        for name in ([sheet] if sheet else book.sheet_names)
    }
    # A sheet with a few cells of notes is no candidate.
    tables = [name for name, cells in loaded.items() if cells.height > 1 and cells.width > 1]
    if len(tables) != 1:
        if not tables:
            raise FdeError("empty_file", "The workbook holds no table.")
        raise FdeError("ambiguous_file", f"The sheets {listing(tables)} all hold tables. Name one in sheet.")
    frame = loaded[tables[0]].to_polars()
    rows = [[cell or "" for cell in row] for row in frame.head(SAMPLE_ROWS).rows()]
    place = find_header(rows)
    return Table(with_header(frame[place + 1 :], rows[place]), "xlsx", place + 2)
