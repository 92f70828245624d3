"""Diagnostics that need no truth, for one reward column. docs/trust.md explains each."""

import numpy as np
import torch

from fde.distributions.base import Distribution
from fde.fitting import Evidence, Task
from fde.logs.transitions import TERMINAL
from fde.trust.history import measure_history

# How far past a bound, as a share of the return's spread, still counts as possible.
BEYOND = 0.25


def measure(task: Task, evidence: Evidence, initial: Distribution) -> dict[str, float]:
    # A certain return would otherwise be judged by its rounding errors.
    spread = float(max(evidence.spread, 1e-9 * np.abs(evidence.state_value).max(), 1e-100))
    is_certain = evidence.spread <= 1e-6 * abs(initial.mean().item())
    squares = (evidence.surprise / spread)[task.log.next_index[: len(evidence.surprise)] >= TERMINAL] ** 2
    low, high = evidence.bounds
    limits = torch.tensor([low - BEYOND * spread, high + BEYOND * spread], dtype=torch.float64)
    below, within = initial.cdf(limits.nan_to_num())[0].tolist()
    found = {
        "return_spread": spread,
        "standard_error": evidence.standard_error,
        "bellman_error": spread * float(np.sqrt(squares.sum() / max(len(squares), 1))),
        **evidence.held_out,
    }
    if is_certain:
        return found
    if squares.mean() * evidence.memory > BEYOND**2:
        # Kish's effective count, of the rows that make up the variance.
        found["spread_rows"] = float(
            squares.sum() ** 2 / (squares @ squares) * len(task.log) / len(evidence.surprise)
        )
    return found | measure_history(task, evidence, spread) | {"impossible_share": max(0, below + 1 - within)}
