"""Answers whose fitted models stay on the server."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from fde.client.connection import Connection
from fde.errors import FdeError
from fde.inputs import FilePath
from fde.results.distribution import plot
from fde.results.estimate import Estimate
from fde.results.figures import Kind
from fde.specs.query import Item, Items, Query, Result, RiskRow
from fde.specs.recipe import Recipe
from fde.specs.resources import ComparisonView, Page

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

RISK_ROWS_PER_PAGE = 10_000


class RemoteEstimate(Estimate):
    job_id: str

    def __init__(self, connection: Connection, job_id: str) -> None:
        self._connection, self._path = connection, f"/v1/jobs/{job_id}"
        result = connection.read(Result, "GET", f"{self._path}/result")
        super().__init__(result, connection.read(Recipe, "GET", f"{self._path}/recipe"), job_id)

    def answer(self, query: Query) -> list[Item]:
        body = query.model_dump(mode="json")
        return self._connection.read(Items, "POST", f"{self._path}/distributions", json=body).items

    def risk_rows(self) -> pl.DataFrame:
        found = self._connection.pages(Page[RiskRow], f"{self._path}/distributions", RISK_ROWS_PER_PAGE)
        rows = [dict(row, state=json.dumps(row.state), action=json.dumps(row.action)) for row in found]
        return pl.DataFrame(rows, infer_schema_length=None)


@dataclass
class Comparison:
    view: ComparisonView
    labels: list[str]
    """One for each policy, in the order given."""
    estimates: list[Estimate]
    """Best first, without those that failed."""

    def frame(self) -> pl.DataFrame:
        """Best first. `difference` is from the best, and each `ci` is a confidence interval."""
        return pl.DataFrame(
            {
                "rank": standing.rank,
                "policy": self.labels[standing.policy],
                "value": standing.value,
                "ci": standing.interval and list(standing.interval),
                "difference": standing.difference,
                "difference_ci": standing.difference_interval and list(standing.difference_interval),
                "tied_for_best": standing.tied_for_best,
                "hybrid": standing.hybrid,
                "verdict": standing.verdict,
                "error": standing.error and standing.error.detail,
            }
            for standing in self.view.ranking or []
        )

    def plot(self, kind: Kind = "density") -> "Figure":
        return plot((estimate.initial for estimate in self.estimates), kind)

    def save_report(self, path: FilePath) -> None:
        if not self.estimates:
            raise FdeError("no_estimate", "Every policy's job failed, so there is nothing to report.")
        self.estimates[0].save_report(path, beside=self.estimates[1:])
