"""JSON Lines: a step on each line or, as RLlib writes it, a batch of steps. Also a JSON list of steps."""

import codecs
from contextlib import suppress
from pathlib import Path

import polars as pl

from fde.readers.table import Table


def read(path: Path, sheet: str | None) -> Table:
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    parse = pl.read_json if content[:64].lstrip().startswith(b"[") else pl.read_ndjson
    with suppress(pl.exceptions.ComputeError):
        frame = parse(content)
        # Types and keys come from the first lines, and a flag that is written only when true may first
        # appear far down. Each key has a colon, so equal counts show that none was passed over.
        if frame.count().sum_horizontal().item() == content.count(b":"):
            return Table(frame, "jsonl")
    return Table(parse(content, infer_schema_length=None), "jsonl")
