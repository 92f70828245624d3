"""A fitted table."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse

from fde.archive import Stored, nest, unnest
from fde.arrays import Array, find_rows
from fde.distributions.atoms import Atoms
from fde.fitting import Evidence, Prediction, Task
from fde.policies.policy import Policy
from fde.specs.job import JobSettings
from fde.tabular.counting import count
from fde.tabular.evidence import gather
from fde.tabular.process import Process
from fde.tabular.replicates import resample
from fde.tabular.solver import Solution, solve_distributions

MOST_CACHED_SUMS = 16


@dataclass
class Index:
    """Finds a state's or a pair's row in a solution, and knows its support."""

    states: Array
    row_of_pair: Array
    """(states, actions + 1), and -1 where the log lacks the pair."""
    first_state_row: Array
    start: Array
    """(1 + replicates, states)"""
    share: Array
    unknown: Array
    rows: Array


@dataclass
class TabularFit:
    settings: JobSettings
    index: Index
    solutions: list[Solution]
    """One for each reward column."""
    process: Process | None
    """Kept for vector returns: any weighted sum of them is solved exactly, when it is asked for."""
    replicates: list[Solution]
    diagnostics: dict[str, Any] = field(default_factory=dict)
    evidence: list[Evidence] = field(default_factory=list)
    _sums: dict[bytes, Solution] = field(default_factory=dict)

    @classmethod
    def fit(cls, task: Task) -> Self:
        counts = count(task)
        process, states = counts.process, len(counts.states)
        task.progress(0.3)
        solved = map(solve_distributions, repeat(process), process.reward.T, process.column_moments)
        solutions, are_exact = map(list, zip(*solved, strict=True))
        replicates, starts = (
            resample(task, counts, solutions, are_exact) if task.settings.replicates else ([], np.empty(0))
        )
        row_of_pair = np.full((states, len(task.log.summary.action_space.labels) + 1), -1)
        row_of_pair[counts.pair_state, counts.pair_action] = np.arange(process.pairs - 1)
        state_rows = np.bincount(counts.pair_state, counts.pair_rows, process.states)
        index = Index(
            counts.states,
            row_of_pair,
            np.array(process.pairs),
            np.vstack([counts.start, *starts]),
            np.append(counts.pair_share, counts.state_share),
            np.append(np.zeros(process.pairs, bool), counts.unknown),
            np.concatenate([counts.pair_rows, [0], state_rows]).astype(np.int64),
        )
        diagnostics = {
            "states": states,
            "pairs": process.pairs - 1,
            "atoms": max(len(solution.atoms) for solution in solutions),
            "exact_atoms": all(are_exact),
        }
        return cls(
            task.settings,
            index,
            solutions,
            process if len(solutions) > 1 else None,
            replicates,
            diagnostics,
            gather(task, counts),
        )

    def _solution(self, weights: Array) -> tuple[Solution, float]:
        """A solution, and the factor on its returns."""
        if np.count_nonzero(weights) <= 1 or self.process is None:
            return self.solutions[np.abs(weights).argmax()], float(weights.sum())
        if (key := weights.tobytes()) not in self._sums:
            if len(self._sums) == MOST_CACHED_SUMS:
                self._sums.clear()
            reward = self.process.reward @ weights
            self._sums[key] = solve_distributions(self.process, reward, self.process.moments(reward))[0]
        return self._sums[key], 1.0

    def _atoms(self, rows: Array, weights: Array) -> Atoms:
        solution, factor = self._solution(weights)
        return solution.atoms_at(rows, factor)

    def _replicated(self, rows: Array, weights: Array) -> Iterator[Atoms]:
        """A sum of several reward columns has none: each would have to be solved again."""
        for replicate in range(self.settings.replicates * (np.count_nonzero(weights) <= 1)):
            yield self.replicates[np.abs(weights).argmax()].atoms_at((replicate, rows), weights.sum())

    def predict(self, states: Array, actions: Array | None, policy: Callable[[], Policy]) -> Prediction:
        index = self.index
        state = find_rows(states, index.states)
        rows = state + index.first_state_row if actions is None else index.row_of_pair[state, actions]
        unlogged = (state < 0) | (rows < 0)
        return Prediction(
            lambda weights: self._atoms(rows, weights),
            np.where(unlogged, 1, index.share[rows]),
            unlogged | index.unknown[rows],
            np.where(unlogged, 0, index.rows[rows]),
            lambda weights: self._replicated(rows, weights),
        )

    def initial(self) -> Prediction:
        index = self.index
        first = np.flatnonzero(index.start[0])
        # A state that was never acted in stands for the unknown, whose row is the last but one.
        rows = first + index.first_state_row
        rows, starts = np.where(index.rows[rows] > 0, rows, len(index.rows) - 2), index.start[:, first]
        return Prediction(
            lambda weights: _pooled(self._atoms(rows, weights), starts[0]),
            starts[:1] @ index.share[rows],
            np.array([False]),
            replicates=lambda weights: map(_pooled, self._replicated(rows, weights), starts[1:]),
        )

    def listed_pairs(self) -> tuple[Array, Array | None]:
        state, action = np.nonzero(self.index.row_of_pair >= 0)
        return self.index.states[state], action

    def cells_per_row(self, with_actions: bool, levels: int) -> int:
        return len(self.solutions[0].atoms) + levels

    def store(self) -> Stored:
        tensors = nest("index", vars(self.index))
        for place, solution in enumerate(self.solutions):
            tensors |= nest(f"solution{place}", vars(solution))
        for place, solution in enumerate(self.replicates):
            tensors |= nest(f"replicates{place}", vars(solution))
        facts: dict[str, Any] = {"columns": len(self.solutions)}
        if (process := self.process) is not None:
            choice = process.choice.tocoo()
            tensors |= nest("choice", {"data": choice.data, "row": choice.row, "col": choice.col})
            edges = ("pair", "probability", "reward", "next_state")
            tensors |= nest("edges", {name: getattr(process, name) for name in edges})
            facts |= {"shape": choice.shape}
        return Stored(tensors, facts)

    @classmethod
    def restore(cls, stored: Stored, settings: JobSettings) -> Self:
        tensors, facts, process = stored.tensors, stored.facts, None
        if choice := unnest("choice", tensors):
            matrix = sparse.csr_array((choice["data"], (choice["row"], choice["col"])), tuple(facts["shape"]))
            process = Process(
                matrix, **unnest("edges", tensors), gamma=settings.gamma, horizon=settings.horizon
            )
        columns = range(facts["columns"])
        solutions = [Solution(**stored[f"solution{place}"]) for place in columns]
        replicates = [Solution(**stored[f"replicates{place}"]) for place in columns if settings.replicates]
        return cls(settings, Index(**stored["index"]), solutions, process, replicates)


def _pooled(laws: Atoms, probabilities: Array) -> Atoms:
    if (laws.means == laws.means[0]).all():
        return Atoms(torch.from_numpy(probabilities)[None] @ laws.weights, laws.means[:1])
    return laws[None].mix(torch.from_numpy(probabilities))
