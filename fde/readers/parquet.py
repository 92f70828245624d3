from pathlib import Path

import polars as pl

from fde.limits import ROWS, require_within
from fde.readers.table import Table


def read(path: Path, sheet: str | None) -> Table:
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    require_within(scan.select(pl.len()).collect().item(), ROWS, "rows")
    return Table(scan.collect(), "parquet")
