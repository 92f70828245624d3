"""`fde.evaluate`: the client's inputs and answers, without a server."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl
import torch

from fde import evaluation, inputs
from fde.logs.assemble import read_log
from fde.progress import OnProgress, reporting
from fde.results.estimate import Estimate
from fde.specs.base import parse
from fde.specs.job import JOB_SETTINGS
from fde.specs.query import Item, Query
from fde.specs.recipe import Recipe, SourceFile


class LocalEstimate(Estimate):
    def __init__(self, fitted: evaluation.Evaluation, recipe: Recipe) -> None:
        super().__init__(fitted.result, recipe)
        self.fitted = fitted

    def answer(self, query: Query) -> list[Item]:
        return self.fitted.answer(query)

    def risk_rows(self) -> pl.DataFrame:
        return self.fitted.risk_table()


@contextmanager
def _one_thread() -> Iterator[None]:
    """As in a worker, which then gives the same result. On a busy machine more threads are far slower."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if "OMP_NUM_THREADS" in os.environ else 1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def evaluate(
    log: inputs.LogInput,
    policy: inputs.PolicyInput,
    *,
    gamma: float,
    spec: inputs.SpecInput = None,
    encoder: inputs.FilePath | None = None,
    progress: bool | OnProgress = True,
    **settings: Any,
) -> Estimate:
    """Estimates the distribution of the policy's return, in this process.

    `spec` says how to read the log, and `settings` are a job's further fields, such as replicates.
    """
    loaded, read_as = inputs.load_policy(policy), inputs.dataset_spec(spec)
    frozen = None if encoder is None else inputs.NamedBytes.read(encoder)
    job = parse(JOB_SETTINGS, inputs.plain(settings | {"gamma": gamma}))
    with _one_thread(), reporting(progress) as report, inputs.log_file(log) as path:
        report("Reading", 0)
        with path.open("rb") as file:
            source = SourceFile(name=path.name, sha256=hashlib.file_digest(file, "sha256").hexdigest())
        fitted = evaluation.evaluate(
            read_log(path, read_as),
            loaded.json,
            policy_file=loaded.file.content if loaded.file else None,
            encoder=frozen.content if frozen else None,
            progress=lambda share: report("Fitting", share),
            **job.model_dump(),
        )
    recipe = Recipe(
        label=loaded.label,
        log=source,
        dataset_spec=read_as.as_given(),
        policy=loaded.json,
        policy_file=_source(loaded.file),
        encoder_file=_source(frozen),
    )
    return LocalEstimate(fitted, recipe)


def _source(file: inputs.NamedBytes | None) -> SourceFile | None:
    return SourceFile(name=file.name, sha256=hashlib.sha256(file.content).hexdigest()) if file else None
