"""fde on a simulator's log."""

from typing import Any

import numpy as np

from benchmarks.accuracy.scoring import LEVELS, TAIL
from benchmarks.accuracy.simulation import Array, Problem, truth
from fde.evaluation import Evaluation, evaluate
from fde.logs.assemble import assemble
from fde.logs.transitions import Transitions
from fde.readers.flat_arrays import from_flat_arrays
from fde.specs.dataset import DatasetSpec
from fde.specs.query import Query


def as_log(arrays: dict[str, Array]) -> Transitions:
    return assemble(from_flat_arrays(arrays, "arrays"), DatasetSpec())


def fit(problem: Problem, arrays: dict[str, Array], **settings: Any) -> Evaluation:
    return evaluate(as_log(arrays), problem.target.spec(), gamma=problem.gamma, **settings)


def figures(evaluation: Evaluation, problem: Problem, columns: Any = slice(None)) -> dict[str, Array]:
    """A pair that the job declines gives NaN, and so spoils the score."""
    pairs = truth(problem)
    states, actions = pairs["states"][:, columns].tolist(), pairs["actions"].tolist()
    items = evaluation.answer(Query(states=states, actions=actions, quantiles=[TAIL, *LEVELS], cvar=[TAIL]))
    values = np.array(
        [
            [item.mean, *item.cvar, *item.quantiles] if item.cvar else [np.nan] * (len(LEVELS) + 3)
            for item in items
        ]
    )
    return {"mean": values[:, 0], "cvar05": values[:, 1], "q05": values[:, 2], "w1": values[:, 3:]}
