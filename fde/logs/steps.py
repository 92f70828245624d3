"""The step column: whole numbers, times or dates."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl

from fde.arrays import Array
from fde.errors import FdeError
from fde.logs.cells import Cells
from fde.specs.dataset import DatasetSpec

DAY = timedelta(days=1)
# Separators are spaces by the time these apply.
DATE_FORMATS = {
    None: ["%Y %m %d", "%Y %m", "%d %B %Y", "%B %d %Y", "%d %B %y", "%B %Y"],
    "day_first": ["%d %m %Y", "%d %m %y"],
    "month_first": ["%m %d %Y", "%m %d %y"],
}
CLOCK_FORMATS = ["%H:%M:%S%.f", "%H:%M", "%H:%M:%S%.f%#z", "%I:%M:%S %p", "%I:%M %p"]
DATE_AND_CLOCK = r"^(.*?)(?:[T, ]+(\d{1,2}:\d\d.*))?$"


@dataclass
class Steps:
    values: Array
    """Dates are days since 1970."""
    are_dates: bool = False

    def gaps(self, follows: Array, max_gap: float | timedelta | None) -> Array:
        """Marks each row whose successor in its episode is too far on to be its next state."""
        spacing = np.diff(self.values, append=self.values[-1])
        if isinstance(max_gap, timedelta):
            if not self.are_dates:
                raise FdeError("invalid_spec", "max_gap is a duration, but the steps are not dates.")
            max_gap = max_gap / DAY
        if max_gap is not None or not follows.any():
            return follows & (spacing > (max_gap or 0) * (1 + 1e-6))
        are_counts = not self.are_dates and np.array_equal(self.values, np.round(self.values))
        usual = float(np.median(spacing[follows]))
        gaps = follows & (spacing > (1 if are_counts else 2 * usual) * (1 + 1e-6))
        if 2 * gaps.sum() > follows.sum():
            raise FdeError(
                "ambiguous_file",
                f"Steps are usually {usual:g} apart, so most rows would have no next state. "
                "Set max_gap to the widest spacing that still counts as one step.",
            )
        return gaps


def read_steps(cells: Cells, name: str, spec: DatasetSpec) -> Steps:
    column = cells.frame[name]
    if column.dtype == pl.String and _looks_like_dates(text := cells.text(name)):
        column = _parse_dates(cells, name, text, spec.date_order)
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds().cast(pl.Datetime("us"))
    if column.dtype not in (pl.Date, pl.Datetime):
        values = cells.filled_numbers(name)
        if values.shape[1] > 1:
            cells.refuse(name, 0, "a step must be one value, not a list.", "wrong_shape")
        return Steps(values[:, 0].astype(np.float64 if values.dtype.kind == "f" else np.int64))
    cells.refuse_blanks(name, column.is_null().to_numpy())
    return Steps(column.dt.epoch("us").to_numpy() / 86_400e6, are_dates=True)


def _looks_like_dates(text: pl.Series) -> bool:
    pattern = r"\d[-/]\d|\d\.\d+\.\d{2}(\d\d)?\b|[[:alpha:]]{3}.*\d"
    return bool(text.drop_nulls().head(1).str.contains(pattern).any())


def _parse_dates(cells: Cells, name: str, text: pl.Series, order: str | None) -> pl.Series:
    cells.refuse_blanks(name, text.is_null().to_numpy())
    distinct = text.unique(maintain_order=True)
    date, clock = distinct.str.extract_groups(DATE_AND_CLOCK).struct.unnest()
    date = date.str.replace_all(r"[-/., ]+", " ").str.strip_chars()
    stamp = "2000-01-01 " + clock.fill_null("00:00").str.replace(r" ?(Z|UTC)$", "")
    clocks = [_to_datetime(stamp, f"%Y-%m-%d {form}") for form in CLOCK_FORMATS]
    time_of_day = pl.select(pl.coalesce(clocks) - pl.datetime(2000, 1, 1)).to_series()
    readings = [
        _dates(date, DATE_FORMATS[None] + DATE_FORMATS[reading]) + time_of_day
        for reading in ([order] if order else ["day_first", "month_first"])
    ]
    whole = [reading for reading in readings if not reading.has_nulls()]
    if not whole:
        value = distinct.filter(min(readings, key=pl.Series.null_count).is_null())[0]
        cells.refuse_value(name, text, value, "is not a date as the others are. Write it as 2024-01-31.")
    if not whole[0].equals(whole[-1]):
        value = distinct.filter(whole[0] != whole[-1])[0]
        remedy = 'Set date_order to "day_first" or "month_first".'
        cells.refuse_value(name, text, value, f"reads two ways. {remedy}", "ambiguous_file")
    return text.replace_strict(distinct, whole[0])


def _dates(text: pl.Series, forms: list[str]) -> pl.Series:
    # %Y also takes two digits, as a year in the first century.
    readings = [_to_datetime(text, form) for form in forms]
    return pl.select(pl.coalesce(pl.when(date.dt.year() > 1000).then(date) for date in readings)).to_series()


def _to_datetime(text: pl.Series, form: str) -> pl.Series:
    return text.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
