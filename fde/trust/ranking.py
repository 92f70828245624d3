"""Ranks evaluations that share a log and its resamples."""

import numpy as np

from fde.answers import figures
from fde.arrays import Array
from fde.evaluation import Evaluation
from fde.specs.comparison import ByCdf, ByQuantile, RankBy, Standing
from fde.specs.query import Query
from fde.trust.intervals import interval

CONFIDENCE = 0.95


def _values(evaluation: Evaluation, rank_by: RankBy) -> Array:
    """The figure from the initial states: the job's own, then each replicate's."""
    name, level = "mean", {}
    if not isinstance(rank_by, str):
        ((field, value),) = rank_by.model_dump().items()
        name = "quantiles" if isinstance(rank_by, ByQuantile) else field
        level = {name: [value]}
    query, initial = Query.model_validate({"quantiles": [], "cvar": []} | level), evaluation.fit.initial()
    laws = [initial.distribution(np.ones(1)), *initial.replicates(np.ones(1))]
    return np.array([figures(law, query, evaluation.summary.is_cost)[name].item() for law in laws])


def rank(evaluations: dict[int, Evaluation], rank_by: RankBy) -> list[Standing]:
    """Best first. The keys are the policies' places in the request."""
    if not evaluations:
        return []
    values = {place: _values(evaluation, rank_by) for place, evaluation in evaluations.items()}
    any_one = next(iter(evaluations.values()))
    # A high CDF at a point means low returns.
    is_lower_better = any_one.summary.is_cost != isinstance(rank_by, ByCdf)
    order = sorted(values, key=lambda place: values[place][0] * (1 if is_lower_better else -1))
    best, units, standings = values[order[0]], any_one.answerer.units, []
    for position, place in enumerate(order, start=1):
        own, result = values[place], evaluations[place].result
        gap = own - best
        standing = Standing(
            policy=place,
            rank=position,
            value=own[0],
            difference=gap[0],
            tied_for_best=bool(gap[0] == 0),
            hybrid=result.hybrid,
            verdict=result.verdict.level,
        )
        if len(own) > 1:
            standing.interval = tuple(interval(own[0], own[1:], units, CONFIDENCE).tolist())
            # The best was picked after looking, so the level is shared among all its rivals.
            low, high = interval(
                gap[0], gap[1:], units, 1 - (1 - CONFIDENCE) / max(len(order) - 1, 1)
            ).tolist()
            standing.difference_interval, standing.tied_for_best = (low, high), low <= 0 <= high
        standings.append(standing)
    return standings
