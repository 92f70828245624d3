"""The one function behind the worker, the command line and a notebook, and what it returns."""

import json
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

import fde
from fde import archive, limits
from fde.answers import Answerer, figures
from fde.archive import Stored, nest, unnest
from fde.arrays import Array, blocks, group_rows
from fde.fitting import SHARE_LIMIT, Checkpoints, Fit, Prediction, Task
from fde.linear.fit import LinearFit
from fde.logs.labels import decode_actions, decode_rows, encode_actions, encode_states
from fde.logs.transitions import Transitions
from fde.neural.fit import NeuralFit
from fde.planning import plan
from fde.policies.policy import Policy
from fde.specs.base import parse
from fde.specs.dataset import DatasetSummary
from fde.specs.job import JOB_SETTINGS
from fde.specs.policy import POLICY_SPEC
from fde.specs.query import Item, Levels, Query, Result
from fde.tabular.fit import TabularFit
from fde.trust.cross_checks import cross_checks
from fde.trust.measures import measure
from fde.trust.verdict import judge

MODELS: dict[str, type[Fit]] = {"tabular": TabularFit, "linear": LinearFit, "neural": NeuralFit}
MANY_PAIRS = 256
RISK_COLUMNS = ["q05", "q25", "q50", "q75", "q95"]


def evaluate(
    log: Transitions,
    policy: Any,
    *,
    policy_file: bytes | None = None,
    encoder: bytes | None = None,
    progress: Callable[[float], None] = lambda _: None,
    checkpoints: Checkpoints | None = None,
    **settings: Any,
) -> "Evaluation":
    """Fits the distribution of the policy's return. `settings` are a job's fields, such as gamma."""
    start, summary = time.perf_counter(), log.summary
    bound = Policy.for_log(parse(POLICY_SPEC, policy), policy_file, log)
    planned = plan(parse(JOB_SETTINGS, settings), summary, bound.spec.kind, has_encoder=encoder is not None)
    task = Task(log, bound, planned, progress, checkpoints, encoder)
    units = task.resampling.count if planned.replicates else 0
    fit = MODELS[planned.model.kind].fit(task)
    query, prediction = Query(), fit.initial()
    initial = Answerer(summary, planned, units).items(prediction, query)[0]
    share, checks = initial.support.unsupported_share, []
    diagnostics = fit.diagnostics | {"unsupported_share": share, "resampled_units": units}
    units_of_columns = np.eye(len(summary.reward_names))
    by_column = {
        name: measure(task, evidence, prediction.distribution(unit))
        for name, unit, evidence in zip(summary.reward_names, units_of_columns, fit.evidence, strict=False)
    }
    if len(by_column) == 1:
        diagnostics |= by_column[summary.reward_names[0]]
        checks = cross_checks(task, fit.evidence[0], initial.quantiles or []) if share <= SHARE_LIMIT else []
    elif by_column:
        diagnostics["components"] = by_column
    result = Result(
        settings=planned,
        policy=bound.describe(log),
        hybrid=share > SHARE_LIMIT,
        initial=initial,
        levels=Levels(
            quantiles=query.quantiles, cvar=query.cvar, tail="upper" if summary.is_cost else "lower"
        ),
        verdict=judge(task, diagnostics, checks, initial.mean),
        cross_checks=checks,
        diagnostics=diagnostics | {"seconds": round(time.perf_counter() - start, 3)},
        version=fde.__version__,
    )
    return Evaluation(result, summary.model_copy(update={"preview": []}), bound.store(), fit)


@dataclass
class Evaluation:
    result: Result
    summary: DatasetSummary
    stored_policy: Stored
    fit: Fit

    @cached_property
    def policy(self) -> Policy:
        return Policy.restore(self.stored_policy, self.summary)

    @property
    def answerer(self) -> Answerer:
        return Answerer(self.summary, self.result.settings, self.result.diagnostics["resampled_units"])

    def predictions(self, states: Array, actions: Array | None, levels: int = 0) -> Iterator[Prediction]:
        """In blocks, so that memory stays small however many pairs there are."""
        for rows in blocks(len(states), self.fit.cells_per_row(actions is not None, levels), cells=2**19):
            if rows.stop:
                yield self.fit.predict(
                    states[rows], None if actions is None else actions[rows], lambda: self.policy
                )

    def encode(self, states: list[Any], actions: list[Any] | None) -> tuple[Array, Array | None]:
        encoded = None if actions is None else encode_actions(self.summary.action_space, actions)
        return encode_states(self.summary.state_space, states), encoded

    def answer(self, query: Query) -> list[Item]:
        if query.states is None:
            return self.answerer.items(self.fit.initial(), query)
        levels = max(len(query.quantiles), len(query.cvar), len(query.cdf))
        size = levels + query.parameters * self.fit.cells_per_row(query.actions is not None, 0)
        limits.require_within(len(query.states) * size, limits.QUERY_FIGURES, "figures in a reply")
        states, actions = self.encode(query.states, query.actions)
        # A whole log's pairs, asked of a table, are mostly repeats.
        is_worth_it = len(states) > MANY_PAIRS and isinstance(self.fit, TabularFit)
        every = np.arange(len(states))
        place, distinct = (
            group_rows(states, every * 0 if actions is None else actions) if is_worth_it else (every, every)
        )
        predictions = self.predictions(
            states[distinct], None if actions is None else actions[distinct], levels
        )
        items = [item for prediction in predictions for item in self.answerer.items(prediction, query)]
        return [items[index] for index in place.tolist()]

    def risk_table(self) -> pl.DataFrame:
        """A row for each listed pair and reward column. States and actions are JSON text."""
        summary, (states, actions), parts = self.summary, self.fit.listed_pairs(), []
        for name, unit in zip(summary.reward_names, np.eye(len(summary.reward_names)), strict=True):
            risks = [self._risks(p, unit) for p in self.predictions(states, actions, len(RISK_COLUMNS))]
            parts.append(pl.concat(risks).with_columns(component=pl.lit(name)))
        labels = [None] * len(states) if actions is None else decode_actions(summary.action_space, actions)
        keys = {"state": decode_rows(summary.state_space.columns, states), "action": labels}
        return pl.concat(parts).with_columns(
            pl.Series(name, list(map(json.dumps, values)) * len(parts)) for name, values in keys.items()
        )

    def _risks(self, prediction: Prediction, weights: Array) -> pl.DataFrame:
        found = figures(prediction.distribution(weights), Query(), self.summary.is_cost)
        values = np.column_stack([found[name] for name in ("mean", "std", "quantiles", "cvar")])
        withheld = self.answerer.withheld(prediction)
        values[withheld] = np.nan
        frame = pl.DataFrame(values, ["mean", "std", *RISK_COLUMNS, "cvar05"], orient="row").fill_nan(None)
        return frame.with_columns(
            unsupported_share=prediction.share, hybrid=(prediction.share > SHARE_LIMIT) & ~withheld
        )

    def to_bytes(self) -> bytes:
        fit, policy = self.fit.store(), self.stored_policy
        facts = {name: getattr(self, name).model_dump(mode="json") for name in ("result", "summary")}
        tensors = nest("fit", fit.tensors) | nest("policy", policy.tensors)
        return archive.pack(Stored(tensors, facts | {"fit": fit.facts, "policy": policy.facts}))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        stored = archive.unpack(data)
        result, summary = Result(**stored.facts["result"]), DatasetSummary(**stored.facts["summary"])
        fit, policy = (Stored(unnest(part, stored.tensors), stored.facts[part]) for part in ("fit", "policy"))
        return cls(result, summary, policy, MODELS[result.settings.model.kind].restore(fit, result.settings))
