"""Episodes that a first fit does not see, and how well it foretells them."""

import numpy as np

from fde.neural.logged import LoggedRows
from fde.neural.means import MeanFit
from fde.neural.rows import RUN_LENGTH
from fde.neural.shapes import ShapeFit

SHARE, MOST_ROWS = 0.1, 1_500
FEWEST_EPISODES, FEWEST_ROWS = 30, 100


class HeldOut:
    def __init__(self, rows: LoggedRows) -> None:
        """With few episodes, blocks of rows stand in for them."""
        self._rows, log = rows, rows.task.log
        units = np.arange(len(log)) // int(np.clip(len(log) // FEWEST_EPISODES, 1, RUN_LENGTH))
        wanted = min(SHARE * len(log), MOST_ROWS)
        if log.episode is not None and np.bincount(log.episode).max() <= wanted / 2:
            units = log.episode
        order = rows.trainer.rng("held out").permutation(int(units.max()) + 1)
        chosen = order[np.cumsum(np.bincount(units)[order]) <= wanted]
        self.mask = np.isin(units, chosen) & (len(log) >= FEWEST_ROWS)

    def measure(self, trial: ShapeFit, final: MeanFit) -> list[dict[str, float]]:
        """For each reward column, in the user's units."""
        rows, held, scale = self._rows, np.flatnonzero(self.mask), final.payoff.scale
        if not rows.backups.weight[held].any():
            return []
        padded = np.resize(held, -(-len(held) // RUN_LENGTH) * RUN_LENGTH)
        runs = rows.at_full_horizon(rows.tensor(padded))
        # Where one held-out stretch ends, the next one does not follow from it.
        runs.goes_on &= runs.following == runs.rows.roll(-1)
        runs.trace *= runs.goes_on
        step, weights = trial.mean.step(runs, rows.trainer.rng("held out"), 4), rows.weight[runs.rows]
        moved = rows.actions.at(final.network, runs.states, runs.taken) - step.value
        squares, shifts, within = (
            (weights @ part.to(weights) / weights.sum()).cpu().double().numpy()
            for part in (step.surprise.square(), moved.square(), trial.calibration(runs))
        )
        return [
            {
                "held_out_rows": len(held),
                "held_out_bellman_error": float(unit * np.sqrt(square)),
                "held_out_calibration": float(chance),
                "held_out_shift": float(unit * np.sqrt(shift)),
            }
            for unit, square, shift, chance in zip(scale, squares, shifts, within, strict=True)
        ]
