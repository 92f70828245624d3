"""The return from one starting point, as figures, a frame or a plot."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from fde.errors import FdeError
from fde.results import wording
from fde.results.curves import Curves
from fde.results.figures import Json, Kind, figure
from fde.specs.base import parse
from fde.specs.query import QUERY, Item, Query
from fde.specs.trust import Interval

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Row(NamedTuple):
    figure: str
    level: float | None
    title: str
    value: float | None
    interval: Interval | None


@dataclass
class ReturnDistribution:
    item: Item
    query: Query
    """What `item` answers, with at most one state."""
    answer: Callable[[Query], list[Item]] = field(repr=False)
    label: str
    is_cost: bool

    @property
    def hybrid(self) -> bool:
        return self.item.hybrid

    @property
    def name(self) -> str:
        return wording.labelled(self.label, self.hybrid)

    @property
    def noun(self) -> str:
        return "cost" if self.is_cost else "return"

    @property
    def start(self) -> str:
        return wording.name_start(
            *((given or [None])[0] for given in (self.query.states, self.query.actions))
        )

    @property
    def mean(self) -> float:
        return self._estimated().mean or 0.0

    @property
    def std(self) -> float:
        """The return's own spread. Our uncertainty is in `item.intervals`."""
        return self._estimated().std or 0.0

    def quantile(self, level: float) -> float:
        return (self._ask(quantiles=[level]).quantiles or [])[0]

    def cvar(self, share: float) -> float:
        """The mean of the worst `share` of returns."""
        return (self._ask(cvar=[share]).cvar or [])[0]

    def cdf(self, value: float) -> float:
        return (self._ask(cdf=[value]).cdf or [])[0]

    def scalars(self) -> list["ReturnDistribution"]:
        """Itself, or each component of a vector return."""
        components, shared = self.item.components or {}, {"components": None, "covariance": None}
        return [
            replace(
                self,
                item=self.item.model_copy(update=dict(figures) | shared),
                query=self.query.model_copy(update={"weights": [float(n == name) for n in components]}),
                label=f"{self.label}: {name}",
            )
            for name, figures in components.items()
        ] or [self]

    def rows(self) -> list[Row]:
        item, query, intervals = self.item, self.query, self.item.intervals
        rows = [
            Row("mean", None, "Mean", item.mean, intervals.mean if intervals else None),
            Row("std", None, f"Spread of the {self.noun} (std)", item.std, None),
        ]
        end = {None: "worst", "lower": "lowest", "upper": "highest"}[query.tail]
        titles: dict[str, Callable[[float], str]] = {
            "quantiles": lambda level: "Median" if level == 0.5 else f"{wording.percent(level)} quantile",
            "cvar": lambda share: f"Mean of the {end} {wording.percent(share)} (CVaR)",
            "cdf": lambda value: f"Chance of {value:,g} or less",
        }
        for name, title in titles.items():
            levels = getattr(query, name)
            values, bounds = (getattr(held, name, None) or [None] * len(levels) for held in (item, intervals))
            rows += map(
                Row, [name.removesuffix("s")] * len(levels), levels, map(title, levels), values, bounds
            )
        return rows

    def frame(self) -> pl.DataFrame:
        """A row for each figure. `ci_low` and `ci_high` are null without replicates."""
        numbers = dict.fromkeys(["level", "value", "ci_low", "ci_high"], pl.Float64)
        rows = [
            (part.label, row.figure, row.level, row.value, *(row.interval or (None, None)), part.hybrid)
            for part in self.scalars()
            for row in part.rows()
        ]
        return pl.DataFrame(rows, {"label": str, "figure": str, **numbers, "hybrid": bool}, orient="row")

    @cached_property
    def curves(self) -> Curves | None:
        return None if self.item.reason else Curves.trace(self._ask)

    def plot(self, kind: Kind = "density") -> "Figure":
        return plot([self], kind)

    def _estimated(self) -> Item:
        if self.item.reason:
            raise FdeError("no_estimate", self.item.reason)
        if self.item.components:
            raise FdeError("wrong_shape", "This return is a vector. Query with weights, or use scalars().")
        return self.item

    def _ask(self, **fields: Any) -> Item:
        self._estimated()
        nothing = {"quantiles": [], "cvar": [], "cdf": [], "parameters": False}
        return self.answer(parse(QUERY, dict(self.query) | nothing | fields))[0]

    def __repr__(self) -> str:
        figures = [
            f"mean {part.mean:.6g}, std {part.std:.6g}" for part in self.scalars() if not part.item.reason
        ]
        return f"<{self.name}, {self.start}: {'; '.join(figures) or self.item.reason}>"


def overlay(scalars: list[ReturnDistribution], kind: Kind) -> Json:
    starts_differ = len({part.start for part in scalars}) > 1
    named = [(f"{part.name}, {part.start}" if starts_differ else part.name, part.curves) for part in scalars]
    return figure(kind, named, "cost" if all(part.is_cost for part in scalars) else "return")


def plot(distributions: Iterable[ReturnDistribution], kind: Kind = "density") -> "Figure":
    """Overlays distributions. Shaded bands around a CDF or a CVaR curve are confidence intervals."""
    from plotly.graph_objects import Figure

    scalars = [part for distribution in distributions for part in distribution.scalars()]
    for part in scalars:
        part._estimated()
    return Figure(overlay(scalars, kind))
