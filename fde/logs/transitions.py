"""A log in the form that every estimator reads."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import polars as pl

from fde.arrays import Array
from fde.errors import FdeError
from fde.specs.dataset import DatasetSummary

FORMAT_VERSION = 1
TERMINAL = -1
NEXT_UNKNOWN = -2
"""The episode went on, but its next state is not in the log."""
AT_TIME_LIMIT = -3
"""Left out whatever its outcome."""


@dataclass(frozen=True)
class Transitions:
    """N rows in the order of episode and step. Row i starts from observation i."""

    ROW_NUMBER: ClassVar[str] = "fde:row"

    summary: DatasetSummary
    extras: pl.LazyFrame
    """The file's columns but its states, row for row, and each row's number in the file."""
    observations: Array
    """(M, columns), with M ≥ N: next states that are no row's state come last."""
    actions: Array
    """(N,) places in the action labels, or (N, columns) if continuous."""
    rewards: Array
    """(N, d), with the file's own sign."""
    next_index: Array
    """(N,) the next observation, or one of the negative marks above."""
    step: Array
    episode: Array | None = None
    weight: Array | None = None
    propensity: Array | None = None

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def is_discrete(self) -> bool:
        return self.summary.action_space.type == "discrete"

    def start_rows(self, start: str) -> Array:
        if self.episode is None or start == "all":
            return np.arange(len(self))
        is_first = self.step == 0
        return np.flatnonzero(is_first if start == "first" else np.roll(is_first, -1))

    def weights_of(self, rows: Array | slice) -> Array:
        return np.ones(len(self))[rows] if self.weight is None else np.array(self.weight[rows])

    def sample_rows(self, most: int) -> Array:
        """Always the same rows, in order."""
        return np.sort(np.random.default_rng(0).choice(len(self), min(most, len(self)), replace=False))

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        (folder / "version").write_text(str(FORMAT_VERSION))
        (folder / "summary.json").write_text(self.summary.model_dump_json(), encoding="utf-8")
        self.extras.collect().write_parquet(folder / "extras.parquet", compression="lz4")
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), np.ndarray):
                np.save(folder / f"{field.name}.npy", value)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if (version := int((folder / "version").read_text())) > FORMAT_VERSION:
            raise FdeError("newer_format", f"The dataset has format {version}. Upgrade fde.", 500)
        return cls(
            DatasetSummary.model_validate_json((folder / "summary.json").read_bytes()),
            pl.scan_parquet(folder / "extras.parquet", glob=False, hive_partitioning=False),
            **{path.stem: np.load(path, mmap_mode="r") for path in folder.glob("*.npy")},
        )
