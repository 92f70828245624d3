"""Turns what a caller holds (a path, a frame, arrays) into files and specs, for a server or for none."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import numpy as np
import polars as pl

from fde.errors import FdeError
from fde.results.wording import name_policy
from fde.specs.base import parse
from fde.specs.dataset import DATASET_SPEC, DatasetSpec
from fde.specs.policy import POLICY_SPEC, PolicyBase, PolicySpec


class Frame(Protocol):
    """A Polars or pandas data frame, or an Arrow table."""

    @property
    def columns(self) -> Any: ...


FilePath = str | PathLike[str]
LogInput = FilePath | Frame | Mapping[str, Any]
SpecInput = FilePath | DatasetSpec | Mapping[str, Any] | None


@dataclass(frozen=True)
class NamedBytes:
    name: str
    content: bytes

    @classmethod
    def read(cls, path: FilePath) -> "NamedBytes":
        return cls(Path(path).name, existing(path).read_bytes())


@dataclass(frozen=True)
class LoadedPolicy:
    spec: PolicySpec
    file: NamedBytes | None = None

    @property
    def json(self) -> dict[str, Any]:
        return self.spec.as_given()

    @property
    def label(self) -> str:
        return name_policy(self.json, self.file.name if self.file else None)


PolicyInput = FilePath | Frame | Mapping[str, Any] | PolicyBase | LoadedPolicy


def existing(path: FilePath) -> Path:
    if not (found := Path(path).expanduser()).is_file():
        raise FdeError("missing_file", f"There is no file at {str(path)!r}.")
    return found


def plain(value: Any) -> Any:
    """With NumPy's arrays and scalars as lists and numbers, since specs take nothing else."""
    if isinstance(value, Mapping):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, list | tuple | range | pl.Series):
        return [plain(part) for part in value]
    return value.tolist() if hasattr(value, "tolist") else value


@contextmanager
def log_file(log: LogInput) -> Iterator[Path]:
    """Frames and arrays go through a file too, so that they are read and hashed as an upload would be."""
    if isinstance(log, str | PathLike):
        yield existing(log)
        return
    with TemporaryDirectory() as folder:
        if isinstance(log, Mapping):
            arrays: dict[str, Any] = {name: _array(values) for name, values in log.items()}
            np.savez(path := Path(folder, "arrays.npz"), **arrays)
        else:
            _polars(log).write_parquet(path := Path(folder, "frame.parquet"), compression="lz4")
        yield path


def _array(values: Any) -> Any:
    array = np.asarray(values)
    # Text often comes as objects, which could only be saved as a pickle.
    return np.array(array.tolist()) if array.dtype.hasobject else array


def _polars(frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.LazyFrame):
        return frame.collect()
    if not hasattr(frame, "columns"):
        raise FdeError(
            "invalid_request", f"Give a path, a data frame or a dict, not a {type(frame).__name__}."
        )
    try:
        return pl.DataFrame(frame)
    except ImportError:
        # Without pyarrow, Polars cannot take text or nullable columns from pandas.
        cells = frame.astype(object).where(frame.notna(), None)
        return pl.DataFrame({str(name): cells[name].tolist() for name in frame.columns}, strict=False)


def dataset_spec(spec: SpecInput) -> DatasetSpec:
    if isinstance(spec, str | PathLike):
        return parse(DATASET_SPEC, existing(spec).read_bytes())
    return parse(DATASET_SPEC, plain(spec or {}))


def load_policy(policy: PolicyInput, **fields: Any) -> LoadedPolicy:
    """From a spec, a table or an ONNX file. `fields` add to the spec, as in output="q_values"."""
    spec: Any
    file = None
    if isinstance(policy, LoadedPolicy):
        spec, file = policy.json, policy.file
    elif isinstance(policy, PolicyBase):
        spec = policy.model_dump(exclude_unset=True)
    elif isinstance(policy, Mapping):
        spec = plain(policy)
    elif isinstance(policy, str | PathLike):
        spec, file = _spec_or_file(NamedBytes.read(policy))
    else:
        _polars(policy).write_parquet(table := io.BytesIO())
        spec, file = {"kind": "tabular"}, NamedBytes("policy.parquet", table.getvalue())
    parsed = parse(POLICY_SPEC, spec | plain(fields))
    parsed.require_file(given=file is not None)
    return LoadedPolicy(parsed, file)


def _spec_or_file(file: NamedBytes) -> tuple[dict[str, Any], NamedBytes | None]:
    suffix = Path(file.name).suffix.lower()
    if suffix == ".onnx":
        return {"kind": "onnx"}, file
    try:
        if isinstance(spec := json.loads(file.content), dict):
            return spec, None
    except ValueError as error:
        if suffix == ".json":
            raise FdeError("invalid_policy", f"{file.name} is not valid JSON: {error}.") from None
    return {"kind": "tabular"}, file
