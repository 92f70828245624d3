"""Errors against Monte Carlo truth, as shares of the true return's standard deviation."""

import numpy as np

from benchmarks.accuracy.simulation import Array, Problem, truth

LEVELS = (np.arange(200) + 0.5) / 200
TAIL = 0.05


def figures(returns: Array) -> dict[str, Array]:
    """Of equally likely, sorted returns of the shape (pairs, count)."""
    count = returns.shape[1]
    in_tail = np.clip(TAIL * count - np.arange(count), 0, 1)
    return {
        "w1": returns[:, (LEVELS * count).astype(int)],
        "mean": returns.mean(1),
        "q05": returns[:, int(np.ceil(TAIL * count)) - 1],
        "cvar05": returns @ in_tail / in_tail.sum(),
    }


def errors(problem: Problem, estimate: dict[str, Array]) -> dict[str, float]:
    returns = truth(problem)["returns"]
    true = figures(returns)
    return {
        name: round(float(np.abs(estimate[name] - true[name]).mean() / returns.std(1).mean()), 4)
        for name in true
    }
