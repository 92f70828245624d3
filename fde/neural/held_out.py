"""Episodes that a first fit does not see, and how well it foretells them."""

import numpy as np
from torch import Tensor

from fde.arrays import Array
from fde.neural.logged import LoggedRows
from fde.neural.means import MeanFit
from fde.neural.rows import RUN_LENGTH, Runs
from fde.neural.shapes import ShapeFit

SHARE, MOST_ROWS, MOST_SEEN_ROWS = 0.1, 1_500, 8_192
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
        mask, counts = np.isin(units, chosen), rows.backups.weight > 0
        self.mask = mask & (
            len(log) >= FEWEST_ROWS and counts[mask].any() and counts[~mask][:MOST_SEEN_ROWS].any()
        )

    def _runs(self, mask: Array) -> Runs:
        rows, chosen = self._rows, np.flatnonzero(mask)[:MOST_SEEN_ROWS]
        runs = rows.at_full_horizon(
            rows.tensor(np.resize(chosen, -(-len(chosen) // RUN_LENGTH) * RUN_LENGTH))
        )
        # Where one stretch ends, the next one does not follow from it.
        runs.goes_on &= runs.following == runs.rows.roll(-1)
        runs.trace *= runs.goes_on
        return runs

    def _average(self, runs: Runs, values: Tensor) -> Array:
        return np.average(
            values.cpu().double().numpy(), 0, self._rows.backups.weight[runs.rows.cpu().numpy()]
        )

    def squared_error(self, mean: MeanFit, seen: bool = False) -> Array:
        """Of one step, for each reward column, on the held-out rows or on those that the fit has seen."""
        runs = self._runs(self.mask != seen)
        return self._average(runs, mean.step(runs, self._rows.trainer.rng("held out"), 4).surprise.square())

    def measure(self, trial: ShapeFit, final: MeanFit) -> list[dict[str, float]]:
        """For each reward column, in the user's units."""
        if not self.mask.any():
            return []
        runs, scale, squares = self._runs(self.mask), final.payoff.scale, self.squared_error(trial.mean)
        before, after = (
            self._rows.actions.at(m.network, runs.states, runs.taken) for m in (trial.mean, final)
        )
        shifts, within = (
            self._average(runs, part) for part in ((after - before).square(), trial.calibration(runs))
        )
        return [
            {
                "held_out_rows": int(self.mask.sum()),
                "held_out_bellman_error": float(unit * np.sqrt(square)),
                "held_out_calibration": float(chance),
                "held_out_shift": float(unit * np.sqrt(shift)),
            }
            for unit, square, shift, chance in zip(scale, squares, shifts, within, strict=True)
        ]
