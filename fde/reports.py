"""Distances between an evaluation and a reference.

Both sides are taken at LEVELS evenly spaced quantiles, so that one formula serves every family.
"""

import json
import math
from typing import Any

import numpy as np
import torch

from fde import limits
from fde.arrays import Array
from fde.errors import FdeError
from fde.evaluation import Evaluation
from fde.logs.labels import decode_actions, decode_rows
from fde.logs.transitions import TERMINAL, Transitions
from fde.specs.report import PairDistance, Report, ReportSpec

LEVELS = (np.arange(2_000) + 0.5) / 2_000
NOISE_DRAWS, MOST_PAIRS = 8, 1_000
# An episode gives a return only where no more than this share of the discount is cut off.
CUT_OFF = 1e-3


def distance(left: Array, right: Array, spec: ReportSpec) -> Array:
    """Between rows of sorted quantiles."""
    if spec.metric == "wasserstein":
        gaps = np.abs(left - right)
        largest = gaps.max(-1, keepdims=True).clip(1e-300)
        return largest[..., 0] * ((gaps / largest) ** spec.p).mean(-1) ** (1 / spec.p)
    points = np.concatenate([left, right], -1)
    order = points.argsort(-1, kind="stable")
    between = np.cumsum(np.where(order < len(LEVELS), 1, -1), -1)[..., :-1] / len(LEVELS)
    squared = (between**2 * np.diff(np.take_along_axis(points, order, -1))).sum(-1)
    return np.sqrt(squared * (2 if spec.metric == "energy" else 1))


def _at_levels(samples: Any) -> Array:
    ordered = np.sort(np.ravel(samples))
    return ordered[(LEVELS * len(ordered)).astype(int)]


def _quantiles(
    evaluation: Evaluation, states: list[Any], actions: list[Any] | None, spec: ReportSpec
) -> Array:
    """(pairs, levels), with NaN where the job gives no estimate."""
    answerer, parts = evaluation.answerer, []
    for prediction in evaluation.predictions(*evaluation.encode(states, actions), len(LEVELS)):
        found = prediction.distribution(answerer.weights(spec.weights)).quantile(torch.tensor(LEVELS)).numpy()
        parts.append(np.where(answerer.withheld(prediction)[:, None], np.nan, found))
    return np.concatenate(parts)


def _known(*sides: Array) -> Array:
    known = ~np.isnan(sum(side[:, 0] for side in sides))
    if not known.any():
        raise FdeError("insufficient_coverage", "The job gives no estimate for any of these pairs.")
    return known


def _redrawn(quantiles: Array, counts: list[int], rng: np.random.Generator) -> Array:
    """What samples of these sizes would look like if the model were exactly right."""
    return np.array(
        [_at_levels(rng.choice(row, count)) for row, count in zip(quantiles, counts, strict=True)]
    )


def _by_pair(
    ours: Array, theirs: Array, states: list[Any], actions: list[Any] | None, spec: ReportSpec
) -> Report:
    known = _known(ours, theirs)
    ours, theirs, pooled = ours[known], theirs[known], _at_levels(ours[known])
    distances, noises, marginal_noise = distance(ours, theirs, spec), None, None
    if spec.returns is not None:
        rng, counts = np.random.default_rng(0), [len(spec.returns[place]) for place in np.flatnonzero(known)]
        draws = (_redrawn(ours, counts, rng) for _ in range(NOISE_DRAWS))
        by_pair, overall = zip(
            *((distance(ours, d, spec), distance(pooled, _at_levels(d), spec)) for d in draws), strict=True
        )
        noises, marginal_noise = np.mean(by_pair, 0), np.mean(overall)
    pairs = [
        PairDistance(state=state, action=actions and actions[place], distance=None)
        for place, state in enumerate(states)
    ]
    for count, place in enumerate(np.flatnonzero(known).tolist()):
        pairs[place].distance, pairs[place].noise = (
            float(distances[count]),
            None if noises is None else float(noises[count]),
        )
    largest = distances.max() or 1
    return Report(
        metric=spec.metric,
        compared=known.sum(),
        unsupported=(~known).sum(),
        marginal=distance(pooled, _at_levels(theirs), spec),
        mean=distances.mean(),
        sup=distances.max(),
        expectation_extended=largest * np.mean((distances / largest) ** (2 * spec.q)) ** (1 / (2 * spec.q)),
        noise=None if noises is None else noises.mean(),
        marginal_noise=marginal_noise,
        pairs=pairs,
    )


def against_samples(evaluation: Evaluation, spec: ReportSpec) -> Report:
    states = spec.states or []
    theirs = np.array([_at_levels(returns) for returns in spec.returns or []])
    return _by_pair(_quantiles(evaluation, states, spec.actions, spec), theirs, states, spec.actions, spec)


def against_job(evaluation: Evaluation, other: Evaluation, spec: ReportSpec) -> Report:
    _require_alike(evaluation, other.summary)
    states, actions = spec.states, spec.actions
    if states is None:
        table = evaluation.risk_table().unique(["state", "action"], maintain_order=True)
        table = table.gather_every(math.ceil(len(table) / MOST_PAIRS))
        states, actions = ([json.loads(text) for text in table[name]] for name in ("state", "action"))
    ours, theirs = (_quantiles(job, states, actions, spec) for job in (evaluation, other))
    return _by_pair(ours, theirs, states, actions, spec)


def against_episodes(evaluation: Evaluation, log: Transitions, spec: ReportSpec) -> Report:
    """Each row gives one return, and W1 against one point would reward a point mass. The CRPS does not."""
    summary, settings = log.summary, evaluation.result.settings
    _require_alike(evaluation, summary)
    gamma = settings.gamma
    needed = min(
        settings.horizon or math.inf,
        math.inf if gamma == 1 else math.ceil(math.log(CUT_OFF, gamma)) if gamma else 1,
    )
    rows, ends = _rows_with_whole_returns(log, needed)
    rewards = log.rewards @ evaluation.answerer.weights(spec.weights)
    spans = (rewards[row : int(min(end, row + needed))] for row, end in zip(rows, ends, strict=True))
    returns = np.array([span @ gamma ** np.arange(len(span)) for span in spans])
    limits.require_within(
        len(rows) * log.observations.shape[1], 10 * limits.QUERY_FIGURES, "state values in a report"
    )
    states = decode_rows(summary.state_space.columns, log.observations[rows])
    ours = _quantiles(evaluation, states, decode_actions(summary.action_space, log.actions[rows]), spec)
    known = _known(ours)
    errors = returns[known, None] - ours[known]
    return Report(
        metric=spec.metric,
        compared=known.sum(),
        unsupported=(~known).sum(),
        marginal=distance(_at_levels(ours[known]), _at_levels(returns[known]), spec),
        crps=2 * np.mean(errors * (LEVELS - (errors < 0))),
    )


def _rows_with_whole_returns(log: Transitions, needed: float) -> tuple[Array, Array]:
    """A sample of rows, and where each one's episode stops.

    A row counts only if its return would be whole however the episode had gone. Otherwise early
    endings would be over-represented.
    """
    last = log.start_rows("latest") if log.episode is not None else np.array([len(log) - 1])
    is_cut = log.next_index[last] != TERMINAL
    episode = np.searchsorted(last, np.arange(len(log)))
    step = np.arange(len(log)) - np.append(0, last[:-1] + 1)[episode]
    # The file's last episode may stop only because the file does.
    limit = step[last[:-1][is_cut[:-1]]].min(initial=2**62) + 1
    is_whole = (step + needed <= limit) | (not is_cut[:-1].any())
    is_whole &= (episode < len(last) - 1) | ~is_cut[-1] | (np.arange(len(log)) + needed <= len(log))
    rows = np.flatnonzero(is_whole)
    if not len(rows):
        raise FdeError(
            "invalid_report", "These episodes are cut off too early to give whole returns. Run longer ones."
        )
    rows = np.sort(np.random.default_rng(0).permutation(rows)[: 2 * MOST_PAIRS])
    return rows, last[episode[rows]] + 1


def _require_alike(evaluation: Evaluation, other: Any) -> None:
    own = evaluation.summary
    if (own.state_space.names, own.is_cost, len(own.reward_names)) != (
        other.state_space.names,
        other.is_cost,
        len(other.reward_names),
    ):
        raise FdeError(
            "invalid_report",
            "The reference must have the job's state columns, and rewards or costs as it does.",
        )
