"""What a linear model shows about itself. It is judged by least squares, whatever its method."""

import numpy as np

from fde.arrays import Array
from fde.backup import Backups
from fde.fitting import EVIDENCE_ROWS, Evidence, Task, left_out_measures
from fde.linear.gaussian import Design


def gather(task: Task, design: Design, backups: Backups, start: Array, spread: float) -> Evidence:
    """`design` is whitened, and `start` holds the initial pairs' mean features."""
    count = min(len(task.log), EVIDENCE_ROWS)
    weighted = design.here.T * design.weight
    drift = design.here - design.discount[:, None] * design.expected_ahead
    inverse = np.linalg.pinv(weighted @ drift)
    weights = inverse @ weighted @ design.reward
    surprise = (design.reward - drift @ weights) * (design.weight > 0)
    # Leaving a row out enlarges its error by a known factor, so nothing need be refitted.
    kept = 1 - (drift @ inverse * weighted.T).sum(1)
    left_out = (surprise / np.where(np.abs(kept) > 1e-6, kept, 1))[design.weight > 0]
    return Evidence(
        surprise=surprise[:count],
        state_value=(design.here @ weights)[:count],
        chance=None,
        habit=None,
        spread=spread,
        standard_error=float(np.linalg.norm(start @ inverse @ weighted * surprise)),
        memory=backups.memory(None),
        # A Gaussian's tails pass any bounds, and the user chose it.
        bounds=(-np.inf, np.inf),
        held_out=left_out_measures(left_out),
    )
