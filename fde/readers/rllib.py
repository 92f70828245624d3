"""RLlib's offline data, which is JSON Lines or Parquet with its own ways."""

from dataclasses import replace

import polars as pl

from fde.errors import FdeError
from fde.readers.pickles import refuse_pickle
from fde.readers.table import Table

KEYS = [
    "eps_id",
    "t",
    "obs",
    "new_obs",
    "actions",
    "rewards",
    "terminateds",
    "truncateds",
    "dones",
    "action_prob",
]
# An LZ4 frame, in base64 and as it is.
COMPRESSED = b"BCJNG", b"\x04\x22\x4d\x18"


def adapt(table: Table) -> Table:
    """Leaves any other table as it is."""
    frame = table.frame
    if frame.columns == ["item"] and frame["item"].dtype == pl.Binary:
        raise FdeError(
            "unreadable_file", "RLlib packed whole episodes here. Record with output_write_episodes=False."
        )
    if not {"eps_id", "obs", "new_obs"} <= set(frame.columns) or frame.is_empty():
        return table
    if frame["obs"].dtype in (pl.String, pl.Binary) and frame["obs"][:1].cast(pl.Binary)[0].startswith(
        COMPRESSED
    ):
        refuse_pickle("RLlib's compressed obs column", "Record with output_compress_columns=[].")
    if frame["eps_id"].dtype == pl.List:
        batched = [key for key in KEYS if key in frame.columns]
        frame = frame.select(batched).explode(batched)
    return replace(table, frame=frame, format="rllib")
