"""Bootstrap refits of a table, solved side by side as one process."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fde import limits
from fde.arrays import Array, blocks
from fde.fitting import Task
from fde.tabular.counting import Counts
from fde.tabular.process import ENDED, Process
from fde.tabular.solver import Solution, solve_on

STORED_CELLS, MOST_ATOMS, FEWEST_ATOMS = 2**25, 96, 16


def resample(
    task: Task, counts: Counts, solutions: list[Solution], are_exact: list[bool]
) -> tuple[list[Solution], Array]:
    """For each reward column a solution whose rows gain a first axis of replicates, and their starts."""
    log, process, resampling, total = task.log, counts.process, task.resampling, task.settings.replicates
    cells = total * (process.pairs + process.states) * len(solutions)
    limits.require_within(
        cells * min(FEWEST_ATOMS, len(solutions[0].atoms)), STORED_CELLS, "cells in the replicates' tables"
    )
    grids = [
        _grid(solution, min(STORED_CELLS // cells, 8 * MOST_ATOMS if is_exact else MOST_ATOMS))
        for solution, is_exact in zip(solutions, are_exact, strict=True)
    ]
    kept = np.flatnonzero(counts.backups.weight)
    by_unit = sparse.csr_array(
        (counts.backups.weight[kept], (counts.edge_of_rows(), resampling.unit[kept])),
        (len(process.pair), resampling.count),
    )
    first = log.start_rows(task.settings.start)
    starts_by_unit = sparse.csr_array(
        (log.weights_of(first), (counts.state_of[first], resampling.unit[first])),
        (process.states, resampling.count),
    )
    parts, starts = [], []
    for block in blocks(total, max(len(process.pair), resampling.count, process.states * MOST_ATOMS)):
        factors = np.array([resampling.of_units(replicate) for replicate in range(total)[block]]).T
        weights = (by_unit @ factors).T
        weights[:, -1] = 1
        together = _side_by_side(process, weights)
        parts.append(
            [
                _by_replicate(
                    solve_on(together, reward, atoms, is_exact and len(atoms) == len(main.atoms)), process
                )
                for reward, atoms, is_exact, main in zip(
                    together.reward.T, grids, are_exact, solutions, strict=True
                )
            ]
        )
        starts.append((starts_by_unit @ factors).T)
        task.progress(0.3 + 0.7 * block.stop / total)
    joined = [
        Solution(
            column[0].atoms,
            *(
                np.concatenate([getattr(part, name) for part in column])
                for name in ("masses", "shift", "scale")
            ),
        )
        for column in zip(*parts, strict=True)
    ]
    start = np.concatenate(starts)
    return joined, start / start.sum(1, keepdims=True)


def _grid(solution: Solution, most: int) -> Array:
    atoms = solution.atoms
    return atoms if len(atoms) <= most else atoms[np.linspace(0, len(atoms) - 1, most).round().astype(int)]


def _side_by_side(process: Process, weights: Array) -> Process:
    copies = np.arange(len(weights))[:, None]
    pair = (process.pair + process.pairs * copies).ravel()
    return replace(
        process,
        choice=sparse.kron(sparse.eye_array(len(weights)), process.choice, "csr"),
        pair=pair,
        probability=weights.ravel() / np.bincount(pair, weights.ravel())[pair],
        reward=np.tile(process.reward, (len(weights), 1)),
        next_state=np.where(process.goes_on, process.next_state + process.states * copies, ENDED).ravel(),
    )


def _by_replicate(solution: Solution, process: Process) -> Solution:
    count = len(solution.shift) // (process.pairs + process.states)

    def regroup(rows: Array) -> Array:
        parts = np.split(rows, [count * process.pairs])
        return np.concatenate([part.reshape(count, -1, *rows.shape[1:]) for part in parts], axis=1)

    return Solution(
        solution.atoms,
        regroup(solution.masses).astype(np.float32),
        regroup(solution.shift),
        regroup(solution.scale),
    )
