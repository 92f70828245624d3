"""From a model's predictions to the figures that users read. Written once for every family."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fde.arrays import Array
from fde.distributions.base import Distribution
from fde.errors import FdeError, listing
from fde.fitting import SHARE_LIMIT, Prediction
from fde.specs.dataset import DatasetSummary
from fde.specs.job import JobSettings
from fde.specs.query import Item, Query
from fde.specs.trust import Intervals
from fde.trust.intervals import interval

UNKNOWN = "The log holds nothing like this state, or like this action in it."
LEAVES_THE_LOG = (
    "From here the policy leaves what the log holds: the unsupported share is {:.1%}. "
    "A job with another on_unsupported gives a labelled hybrid."
)


def figures(distribution: Distribution, query: Query, is_cost: bool) -> dict[str, Array]:
    """Each figure, with one row for each distribution of the batch."""
    levels, shares, points = (
        torch.tensor(v, dtype=torch.float64) for v in (query.quantiles, query.cvar, query.cdf)
    )
    upper = is_cost if query.tail is None else query.tail == "upper"
    tensors = {
        "mean": distribution.mean(),
        "std": distribution.variance().sqrt(),
        "quantiles": distribution.quantile(levels),
        "cvar": distribution.cvar(shares, upper),
        "cdf": distribution.cdf(points),
    }
    # Adding zero turns -0.0 into 0.0.
    return {name: tensor.numpy() + 0.0 for name, tensor in tensors.items()}


def _by_row(columns: dict[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@dataclass
class Answerer:
    summary: DatasetSummary
    settings: JobSettings
    units: int
    """How many independent units the replicates resampled."""

    def withheld(self, prediction: Prediction) -> Array:
        if self.settings.on_unsupported == "fail":
            return prediction.unknown | (prediction.share > SHARE_LIMIT)
        return prediction.unknown

    def items(self, prediction: Prediction, query: Query) -> list[Item]:
        shares, withheld = prediction.share.tolist(), self.withheld(prediction)
        rows = [None] * len(shares) if prediction.rows is None else prediction.rows.tolist()
        items = []
        for place, found in enumerate(self._figures(prediction, query)):
            share, reason = shares[place], None
            if withheld[place]:
                found, reason = {}, UNKNOWN if prediction.unknown[place] else LEAVES_THE_LOG.format(share)
            support = {"supported": share <= SHARE_LIMIT, "unsupported_share": share, "rows": rows[place]}
            hybrid = share > SHARE_LIMIT and reason is None
            items.append(
                Item.model_validate(found | {"support": support, "hybrid": hybrid, "reason": reason})
            )
        return items

    def weights(self, given: list[float] | None) -> Array:
        names = self.summary.reward_names
        if len(given or [1]) != len(names) or given == []:
            raise FdeError("wrong_shape", f"weights needs one value for each of {listing(names)}.")
        return np.array(given or [1.0])

    def _scalar(self, prediction: Prediction, query: Query, weights: Array) -> list[dict[str, Any]]:
        law = prediction.distribution(weights)
        found = figures(law, query, self.summary.is_cost)
        columns = {name: values.tolist() for name, values in found.items()}
        if query.parameters:
            columns["parameters"] = [law[row].parameters() for row in range(len(found["mean"]))]
        if again := [figures(other, query, self.summary.is_cost) for other in prediction.replicates(weights)]:
            ranges = {
                name: interval(
                    found[name], np.array([each[name] for each in again]), self.units, query.confidence
                )
                for name in Intervals.model_fields
            }
            ranges["cdf"] = ranges["cdf"].clip(0, 1)
            columns["intervals"] = _by_row({name: values.tolist() for name, values in ranges.items()})
        return _by_row(columns)

    def _figures(self, prediction: Prediction, query: Query) -> list[dict[str, Any]]:
        names = self.summary.reward_names
        if len(names) == 1 or query.weights is not None:
            return self._scalar(prediction, query, self.weights(query.weights))
        components = {
            name: self._scalar(prediction, query, unit)
            for name, unit in zip(names, np.eye(len(names)), strict=True)
        }
        joint = {"components": _by_row(components), "covariance": prediction.covariance(len(names)).tolist()}
        if query.parameters and prediction.joint_parameters is not None:
            joint["parameters"] = prediction.joint_parameters()
        return _by_row(joint)
