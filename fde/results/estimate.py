"""A finished evaluation, wherever its fitted model lives."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from fde.inputs import FilePath, plain
from fde.results import report, wording
from fde.results.distribution import ReturnDistribution
from fde.results.figures import Kind
from fde.specs.base import parse
from fde.specs.query import QUERY, Item, Query, Result, RiskRow
from fde.specs.recipe import Recipe
from fde.specs.trust import Verdict

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Estimate(ABC):
    def __init__(self, result: Result, recipe: Recipe, job_id: str | None = None) -> None:
        self.result, self.recipe, self.job_id = result, recipe, job_id
        self.label = recipe.label
        """Its name in tables and legends. Assign another if you like."""

    @abstractmethod
    def answer(self, query: Query) -> list[Item]: ...

    def risk_rows(self) -> pl.DataFrame:
        """The risk table, with states and actions as JSON text. Only drawing can do without it."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return wording.labelled(self.label, self.result.hybrid)

    @property
    def verdict(self) -> Verdict:
        return self.result.verdict

    @property
    def initial(self) -> ReturnDistribution:
        """The return from the log's initial states."""
        levels = self.result.levels
        return self._distribution(self.result.initial, Query(quantiles=levels.quantiles, cvar=levels.cvar))

    def at(self, state: Any = None, action: Any = None, **fields: Any) -> ReturnDistribution:
        """Without an action the policy chooses. `fields` are a query's, such as quantiles or weights."""
        states, actions = (None if given is None else [given] for given in (state, action))
        return self.query(states, actions, **fields)[0]

    def query(self, states: Any = None, actions: Any = None, **fields: Any) -> list[ReturnDistribution]:
        """Many states or pairs in one request."""
        query = parse(QUERY, plain(fields | {"states": states, "actions": actions}))

        def narrowed(place: int) -> Query:
            lists = {"states": query.states, "actions": query.actions}
            return query.model_copy(update={name: [held[place]] for name, held in lists.items() if held})

        return [self._distribution(item, narrowed(place)) for place, item in enumerate(self.answer(query))]

    def risk_table(self) -> pl.DataFrame:
        """Every pair of a tabular job, or initial states of another."""
        rows = self.risk_rows().select(list(RiskRow.model_fields))
        return rows.with_columns(_decoded(rows[name]) for name in ("state", "action"))

    def frame(self) -> pl.DataFrame:
        return self.initial.frame()

    def plot(self, kind: Kind = "density") -> "Figure":
        return self.initial.plot(kind)

    def save_report(self, path: FilePath, beside: Iterable["Estimate"] = ()) -> None:
        """One HTML file that needs no server and no network."""
        Path(path).write_text(report.document([self, *beside]), encoding="utf-8")

    def _distribution(self, item: Item, query: Query) -> ReturnDistribution:
        return ReturnDistribution(item, query, self.answer, self.label, self.result.levels.tail == "upper")

    def __repr__(self) -> str:
        return repr(self.initial)

    def _repr_html_(self) -> str:
        sections = report.sections([self], self.initial.scalars())
        return sections["captions"] + sections["table"] + sections["verdicts"]


def _decoded(texts: pl.Series) -> pl.Series:
    values = [json.loads(text) for text in texts]
    kinds = {type(part) for value in values if isinstance(value, list) for part in value} - {type(None)}
    # A list holds one type, so a state that mixes labels with numbers stays JSON text.
    return texts if str in kinds and len(kinds) > 1 else pl.Series(texts.name, values, strict=False)
