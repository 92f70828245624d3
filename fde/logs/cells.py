"""Reads columns as numbers, flags or labels, and names the cell that is none of them."""

from typing import NoReturn

import numpy as np
import polars as pl

from fde.arrays import Array, blocks
from fde.errors import FdeError
from fde.limits import MAGNITUDE
from fde.readers.table import Table

BLANKS = ["", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", "\\n", "-", "?", "."]
TRUE, FALSE = ["true", "t", "yes", "y", "1", "1.0", "1,0"], ["false", "f", "no", "n", "0", "0.0", "0,0"]
SPELLINGS = {
    ".": r"^[+-]?(\d{1,3}([,' ]\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?$",
    ",": r"^[+-]?(\d{1,3}([.' ]\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?$",
}


def _cast(column: pl.Series, dtype: type[pl.DataType]) -> pl.Series | None:
    numbers = column.cast(dtype, strict=False)
    return numbers if numbers.null_count() == column.null_count() else None


class Cells:
    """A table without its empty rows, which still knows each row's number in the file."""

    def __init__(self, table: Table, decimal: str | None = None) -> None:
        self.frame, self.decimal = table.frame, decimal or table.decimal
        self.row_numbers = np.arange(len(self.frame)) + table.first_row
        self.empty_rows = 0
        if any("\0" in name for name in self.frame.columns):
            raise FdeError(
                "unreadable_file", "A column's name holds a NUL. If this is UTF-16, save it as UTF-8."
            )
        if self.frame.width and len(empty := self._empty_rows()):
            self.empty_rows = len(empty)
            self.take(np.delete(np.arange(len(self.frame)), empty))

    def _empty_rows(self) -> Array:
        rows = self.frame.with_row_index("\0")
        for name, dtype in self.frame.schema.items():
            cell = pl.nth(rows.columns.index(name))
            # Files that were joined end to end repeat their header.
            is_filler = cell.str.strip_chars().is_in(["", name]) if dtype == pl.String else False
            rows = rows.filter(cell.is_null() | is_filler)
        return rows["\0"].to_numpy()

    def take(self, rows: Array) -> None:
        self.frame, self.row_numbers = self.frame[rows], self.row_numbers[rows]

    def refuse(self, name: str, row: int, complaint: str, code: str = "invalid_value") -> NoReturn:
        raise FdeError(code, f"Column {name!r}, row {self.row_numbers[row]}: {complaint}")

    def refuse_any(self, name: str, faulty: Array, complaint: str, code: str = "invalid_value") -> None:
        if faulty.any():
            self.refuse(name, int(np.unravel_index(faulty.argmax(), faulty.shape)[0]), complaint, code)

    def text(self, name: str) -> pl.Series:
        """Blank cells are null."""
        return self.frame[name].cast(pl.String).str.strip_chars().replace("", None)

    def as_written(self, name: str) -> pl.Series:
        """For values that are looked up among labels, where "1" and "none" may both be one."""
        if self.frame[name].dtype != pl.String:
            return self.frame[name]
        text = self.text(name)
        return text.str.replace(r"^([+-]?\d+),(\d+)$", "$1.$2") if self.decimal == "," else text

    def typed(self, name: str) -> pl.Series:
        """Numbers or booleans where the text spells them, else the text."""
        column = self.frame[name]
        if column.dtype in (pl.Categorical, pl.Enum) or column.dtype.is_temporal():
            return self.text(name)
        if column.dtype.is_decimal() or column.dtype == pl.Null:
            return column.cast(pl.Float64)
        if column.dtype != pl.String:
            return column
        for dtype in (pl.Int64, pl.Float64) if self.decimal != "," else (pl.Int64,):
            # The head spares a full parse where the answer is plainly no.
            if _cast(column[:99], dtype) is not None and (numbers := _cast(column, dtype)) is not None:
                return numbers
        text = self.text(name)
        distinct = text.drop_nulls().unique()
        filled = distinct.filter(~distinct.str.to_lowercase().is_in(BLANKS))
        if len(filled) and filled.str.to_lowercase().is_in(["true", "false"]).all():
            lowered = text.str.to_lowercase()
            return lowered.replace_strict({"true": True, "false": False}, default=None)
        numbers = self._spelled_numbers(name, text, filled)
        return text if numbers is None else text.replace_strict(filled, numbers, default=None)

    def _spelled_numbers(self, name: str, text: pl.Series, filled: pl.Series) -> pl.Series | None:
        tidy = filled.str.normalize("NFKC").str.replace_many(["\u2212", "\u2019"], ["-", "'"])
        # Accountants write -5 as (5) or 5-.
        tidy = tidy.str.replace(r"\s*\p{Sc}\s*", "").str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")
        readings = {}
        for mark, spelling in SPELLINGS.items():
            digits = tidy.str.replace_all(f"[^0-9eE+{mark}-]", "").str.replace(",", ".", literal=True)
            readings[mark] = digits.cast(pl.Float64, strict=False).set(~tidy.str.contains(spelling), None)
        whole = {mark: numbers for mark, numbers in readings.items() if not numbers.has_nulls()}
        if len(whole) == 2 and self.decimal is None and not whole["."].equals(whole[","]):
            value = filled.filter(whole["."] != whole[","])[0]
            if "," in value:
                remedy = 'Set decimal to "," or "." in the spec.'
                self.refuse_value(name, text, value, f"reads two ways. {remedy}", "ambiguous_file")
        if whole:
            return whole.get(self.decimal or ".", next(iter(whole.values())))
        unread = filled.filter(min(readings.values(), key=pl.Series.null_count).is_null())
        if 2 * text.is_in(unread.implode()).sum() > text.is_in(filled.implode()).sum():
            return None
        remedy = "Mend it, or list the column under categorical if its values are labels."
        value = text.filter(text.is_in(unread.implode()))[0]
        self.refuse_value(name, text, value, f"is not a number as the column's others are. {remedy}")

    def refuse_value(
        self, name: str, text: pl.Series, value: str, complaint: str, code: str = "invalid_value"
    ) -> NoReturn:
        self.refuse(name, (text == value).arg_true()[0], f"{value[:80]!r} {complaint}", code)

    def numbers(self, name: str, column: pl.Series | None = None) -> Array:
        """Shape (rows, width), in the file's own type. Blank cells are NaN."""
        column = self.typed(name) if column is None else column
        width = 1
        if column.dtype in (pl.List, pl.Array):
            column, width = self._flatten(name, column)
        if column.dtype == pl.Boolean:
            column = column.cast(pl.UInt8)
        if not column.dtype.is_numeric():
            row = int(column.is_not_null().arg_max() or 0)
            self.refuse(name, row // width, f"{str(column[row])[:80]!r} is not a number.")
        values = column.to_numpy().reshape(-1, width)
        for block in blocks(*values.shape) if values.dtype.kind == "f" else ():
            limit = min(MAGNITUDE, float(np.finfo(values.dtype).max))
            if (huge := np.abs(values[block]) > limit).any():
                row = block.start + int(huge.any(1).argmax())
                self.refuse(name, row, f"the value is infinite or beyond ±{MAGNITUDE:g}.")
        return values

    def _flatten(self, name: str, column: pl.Series) -> tuple[pl.Series, int]:
        width = 1
        while isinstance(column.dtype, pl.List | pl.Array):
            if isinstance(column.dtype, pl.List):
                lengths = column.list.len()
                usual = max(1, lengths.drop_nulls().mode().max() or 1)
                uneven = (lengths != usual).fill_null(False).to_numpy().reshape(-1, width)
                self.refuse_any(name, uneven, f"the list should hold {usual!r} values.", "wrong_shape")
                column = column.list.to_array(usual)  # type: ignore[arg-type]
            size = column.dtype.size  # type: ignore[attr-defined]
            if column.has_nulls():
                column = column.fill_null(pl.lit([None] * size, dtype=column.dtype))
            column, width = column.arr.explode(), width * size
        return column, width

    def filled_numbers(self, name: str, remedy: str = "") -> Array:
        values = self.numbers(name)
        self.refuse_blanks(name, np.isnan(values), remedy)
        return values

    def refuse_blanks(self, name: str, blank: Array, remedy: str = "") -> None:
        complaint = f"the value is blank or NaN. {remedy or 'Fill it in, or remove the row.'}"
        self.refuse_any(name, blank, complaint, "missing_value")

    def flags(self, name: str) -> Array:
        column = self.frame[name]
        if column.dtype == pl.Boolean and not column.has_nulls():
            return column.to_numpy()
        if column.dtype.is_nested():
            self.refuse(name, 0, "a flag must be one value, not a list.", "wrong_shape")
        if column.dtype.is_numeric():
            true, false, blank = column == 1, column == 0, column.is_null()
        else:
            text = self.text(name).str.to_lowercase()
            true, false, blank = text.is_in(TRUE), text.is_in(FALSE), text.is_null()
        # Some people mark only the rows that are true.
        known = true.fill_null(False) | (false.fill_null(False) if false.any() else blank)
        self.refuse_any(name, ~known.to_numpy(), "a flag must be true or false, yes or no, 1 or 0.")
        return true.fill_null(False).to_numpy()
